"""Sessions: feeds, fetches, and the choice of what runs them."""

from evergraph.session.session import InteractiveSession, Session

"""Sessions, planning and execution."""

from evergraph.runtime.session import InteractiveSession, Session

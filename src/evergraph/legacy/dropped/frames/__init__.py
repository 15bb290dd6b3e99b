"""pandas as it was before 1.0."""

from evergraph.legacy.dropped.frames import calls, names, objects, stores

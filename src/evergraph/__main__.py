"""`python -m evergraph`."""

import sys

from evergraph.cli.main import main

if __name__ == "__main__":
    sys.exit(main())

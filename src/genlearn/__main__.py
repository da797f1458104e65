"""`python -m genlearn`."""

import sys

from genlearn.cli import main

if __name__ == "__main__":
    sys.exit(main())

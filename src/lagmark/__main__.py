"""`python -m lagmark`."""

import sys

from lagmark.cli import main

if __name__ == "__main__":
    sys.exit(main())

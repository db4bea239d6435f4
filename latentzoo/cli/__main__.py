"""Lets `python -m latentzoo.cli` stand for the `latentzoo` command."""

import sys

from latentzoo.cli import main

if __name__ == "__main__":
    sys.exit(main())

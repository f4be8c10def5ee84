"""Run the whole comparison and write the report: the same as `pyinfer report`."""

import sys

from compare.cli import main

if __name__ == "__main__":
    main(["report", *sys.argv[1:]])

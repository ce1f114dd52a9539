"""Makes a folder that shows other store paths' files, without copying them.

Usage: python -m flakemill.fetch.linked_folder [SUBFOLDER=]PATH...
"""

import os
import sys
from pathlib import Path

from flakemill.builder import log
from flakemill.builder.workspace import entries, link_files


def main() -> None:
    out = Path(os.environ["out"])
    out.mkdir()
    for argument in sys.argv[1:]:
        subfolder, _, folder = argument.rpartition("=")
        link_files({str(path.relative_to(folder)): path for path in entries(Path(folder))}, out / subfolder)


if __name__ == "__main__":
    log.run_main(main)

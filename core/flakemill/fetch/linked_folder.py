"""The builder of a folder that shows the files of other store paths, each in a subfolder, by links."""

from pathlib import Path

from flakemill.builder.attributes import Attributes, run_builder
from flakemill.builder.workspace import entries, link_files


def build(attributes: Attributes, out: Path) -> None:
    out.mkdir()
    for subfolder, folder in attributes["folders"].items():
        link_files({str(path.relative_to(folder)): path for path in entries(Path(folder))}, out / subfolder)


if __name__ == "__main__":
    run_builder(build)

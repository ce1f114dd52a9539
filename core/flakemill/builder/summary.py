"""The builder of the small file by which later datasets tell of an earlier one. See results/history.py."""

from pathlib import Path

import msgspec

from flakemill.builder.attributes import Attributes, run_builder
from flakemill.results.history import summary_of
from flakemill.results.manifest import Manifest


def build(attributes: Attributes, out: Path) -> None:
    summary = summary_of(attributes["dataset"], Manifest.read(Path(attributes["folder"])))
    out.write_bytes(msgspec.json.encode(summary))


if __name__ == "__main__":
    run_builder(build)

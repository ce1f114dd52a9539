"""How signatures lie on disk: in segments, each a run of one file's records that fits in memory."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flakemill.curation.duplicates import Similarity

RECORDS_IN_A_SEGMENT = 1 << 17
LISTING = "segments.json"
Numbers = NDArray[np.int64]


@dataclass(frozen=True)
class Segment:
    stem: str  # of its arrays' files
    file: str  # the records' own file, within the whole source
    count: int
    shard: str = ""

    def array(self, name: str) -> NDArray[Any]:
        """`signatures` and `lines` by record; by band, the sorted `keys` and the `rows` that have them."""
        array: NDArray[Any] = np.load(f"{self.stem}.{name}.npy", mmap_mode="r")
        return array


def write_segment(stem: str, signatures: NDArray[np.uint16], lines: Numbers, rule: Similarity) -> None:
    keys = np.stack([rule.bands().keys(signatures, band) for band in range(rule.band_count)])
    rows = np.argsort(keys, kind="stable").astype(np.uint32)
    keys.sort()
    arrays: dict[str, NDArray[Any]] = {"signatures": signatures, "lines": lines, "keys": keys, "rows": rows}
    for name, array in arrays.items():
        np.save(f"{stem}.{name}.npy", array)


def write_listing(folder: Path, segments: list[Segment]) -> None:
    (folder / LISTING).write_text(json.dumps([asdict(segment) for segment in segments]))


def read_listing(folder: Path) -> list[Segment]:
    return [Segment(**entry) for entry in json.loads((folder / LISTING).read_bytes())]


class Index:
    """All segments in the order of the whole source, which gives every record a number."""

    def __init__(self, folder: Path) -> None:
        self.segments = read_listing(folder)
        self.starts = np.cumsum([0, *(segment.count for segment in self.segments)])
        self.count = int(self.starts[-1])

    def __iter__(self) -> Iterator[tuple[Segment, int]]:
        return zip(self.segments, self.starts.tolist(), strict=False)

    def segment_of(self, numbers: Numbers) -> Numbers:
        return np.searchsorted(self.starts, numbers, "right") - 1

    def signatures(self, numbers: Numbers) -> NDArray[np.uint16]:
        """Of one record or more. Each segment is opened once, and read in order."""
        wanted, places = np.unique(numbers, return_inverse=True)
        touched, firsts = np.unique(self.segment_of(wanted), return_index=True)
        parts = zip(touched, np.split(wanted, firsts[1:]), strict=True)
        found = [self.segments[at].array("signatures").take(part - self.starts[at], 0) for at, part in parts]
        return np.concatenate(found).take(places, axis=0)

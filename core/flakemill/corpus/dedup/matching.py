"""The phases between signing and filtering: they see signatures, and never a text."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
from numpy.typing import NDArray

from flakemill.builder.attributes import Attributes, run_builder
from flakemill.corpus.dedup.segments import Index, Numbers, read_listing, write_listing
from flakemill.curation.duplicates import Similarity, similarity

# These two bound a part's memory, whatever the size of the source.
KEYS_AT_ONCE = 1 << 20
PAIRS_AT_ONCE = 1 << 16
_KEY_SPACE = 2**64
Keys = NDArray[np.uint64]


def write_index(signed: Iterable[tuple[str, str]], out: Path) -> None:
    """`signed` has each shard's id and the folder of its signatures, in the source's order."""
    segments = [
        replace(segment, stem=f"{folder}/{segment.stem}", shard=shard)
        for shard, folder in signed
        for segment in read_listing(Path(folder))
    ]
    write_listing(out, segments)


def key_ranges(bands: int, records: int, part: int, parts: int) -> Iterator[tuple[int, int, int]]:
    """A part's share of all bands' keys, as (band, first key, last key) for about KEYS_AT_ONCE records."""
    start, stop = (bands * _KEY_SPACE * edge // parts for edge in (part, part + 1))
    step = _KEY_SPACE * KEYS_AT_ONCE // max(records, 1)
    while start < stop:
        band, first = divmod(start, _KEY_SPACE)
        size = min(step, stop - start, _KEY_SPACE - first)
        yield band, first, first + size - 1
        start += size


def _holders(index: Index, band: int, first: int, last: int) -> Iterator[tuple[Keys, Numbers]]:
    """The keys in a range and their records, some segments at a time. Equal keys come in order."""
    keys, numbers, size = [], [], 0
    for segment, start in index:
        own = segment.array("keys")[band]
        span = slice(own.searchsorted(np.uint64(first)), own.searchsorted(np.uint64(last), "right"))
        keys.append(np.array(own[span]))
        numbers.append(segment.array("rows")[band, span].astype(np.int64) + start)
        size += len(keys[-1])
        if size >= KEYS_AT_ONCE or start + segment.count == index.count:
            yield np.concatenate(keys), np.concatenate(numbers)
            keys, numbers, size = [], [], 0


def _candidates(index: Index, band: int, first: int, last: int) -> Iterator[Numbers]:
    """Rows of a record and the first record with its key. Only those firsts are kept between rounds."""
    seen, firsts = np.empty(0, np.uint64), np.empty(0, np.int64)
    for keys, numbers in _holders(index, band, first, last):
        numbers = np.concatenate([firsts, numbers])
        seen, places, groups = np.unique(np.concatenate([seen, keys]), return_index=True, return_inverse=True)
        firsts = numbers[places]
        pairs = np.stack([numbers, firsts[groups]], axis=1)[numbers != firsts[groups]]
        yield from (pairs[at : at + PAIRS_AT_ONCE] for at in range(0, len(pairs), PAIRS_AT_ONCE))


def match(index: Index, rule: Similarity, part: int, parts: int, out: Path) -> None:
    with (out / "pairs").open("wb") as file:
        for key_range in key_ranges(rule.band_count, index.count, part, parts):
            for pairs in _candidates(index, *key_range):
                own, other = (index.signatures(numbers) for numbers in pairs.T)
                agreeing = np.einsum("ij->i", (own == other).view(np.uint8))  # several times as fast as sum
                file.write(pairs[agreeing >= rule.needed].tobytes())


def collect(index: Index, parts: list[str], out: Path) -> None:
    """For each segment: its copies' places, and the segment and line of each one's earliest original."""
    with TemporaryFile() as scratch:
        # By record: its line, and how many records there are from its original on, with zero for none.
        lines, after = np.memmap(scratch, np.int64, "w+", shape=(2, index.count + 1))
        for part in parts:
            with Path(part, "pairs").open("rb") as file:
                while len(pairs := np.fromfile(file, np.int64, 2 * PAIRS_AT_ONCE)):
                    np.maximum.at(after, pairs[::2], index.count - pairs[1::2])
        for number, (segment, start) in enumerate(index):
            lines[start : start + segment.count] = segment.array("lines")
            rows = np.flatnonzero(after[start : start + segment.count])
            originals = index.count - after[start + rows]
            np.save(out / f"{number}.npy", np.stack([rows, index.segment_of(originals), lines[originals]]))
    # Without their store paths, so that a machine that filters needs no signatures.
    write_listing(out, [replace(segment, stem="") for segment in index.segments])


def build(attributes: Attributes, out: Path) -> None:
    out.mkdir()
    if attributes["phase"] == "index":
        write_index(attributes["signed"], out)
    elif attributes["phase"] == "matches":
        rule = similarity(float(attributes["threshold"]))
        match(Index(Path(attributes["index"])), rule, attributes["part"], attributes["parts"], out)
    else:
        collect(Index(Path(attributes["index"])), attributes["matched"], out)


if __name__ == "__main__":
    run_builder(build)

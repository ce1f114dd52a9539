"""`dedup` of lines. Their hashes meet in the exchange, and the repeated ones go back to their documents."""

import heapq
from collections.abc import Iterator
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from flakemill.builder.attributes import Attributes
from flakemill.corpus import exchange
from flakemill.corpus.exchange import KEY, TIE, Rows, first_key, keyed, numbers
from flakemill.corpus.filtering import FoundByRecord, filter_shard
from flakemill.corpus.source_shards import batches_in, shards_of
from flakemill.records.verdicts import Verdicts

_COMMONEST = 10  # of each range, which are sure to include those of all
_LONGEST_SHOWN = 200


def _distinct_lines(text: str) -> list[str]:
    """Those that are not blank, in their order. A line is known by its place in this list."""
    return list(filter(None, dict.fromkeys(map(str.strip, text.split("\n")))))


def send_hashes(phase: Attributes) -> None:
    def rows() -> Iterator[Rows]:
        for shard in shards_of(phase):
            start = first_key(shard.number, phase["count"])
            with shard.in_errors():
                for batch in batches_in(shard.files):
                    documents = list(map(_distinct_lines, batch.texts(phase["settings"]["key"])))
                    spelt = (line.encode(errors="surrogatepass") for lines in documents for line in lines)
                    digests = b"".join([blake2b(line, digest_size=16).digest() for line in spelt])
                    keys, ties = np.frombuffer(digests, "<u8").reshape(-1, 2).T
                    sizes = np.array(list(map(len, documents)))
                    places = np.repeat(start + np.arange(len(batch), dtype=np.uint64), sizes)
                    lines = np.arange(len(keys)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
                    yield keyed(keys, ties, place=places, line=lines.astype(np.uint64))
                    start += np.uint64(len(batch))

    exchange.send(phase, rows())


def send_repeated(phase: Attributes) -> None:
    """Each goes back with 0 for `copies`. The commonest go to one document once more, with the count."""
    most = int(phase["settings"]["maxCopies"])

    def rows() -> Iterator[Rows]:
        commonest: list[tuple[int, ...]] = []
        for groups, starts, copies in _groups(exchange.receive(phase), most):
            places, lines = numbers(groups, "place"), numbers(groups, "line")
            repeated = np.repeat(copies != 0, np.diff(starts, append=len(groups)))
            yield keyed(places[repeated], lines[repeated], copies=np.zeros(repeated.sum(), np.uint64))
            for at in np.argsort(-copies, kind="stable")[:_COMMONEST]:
                if copies[at] > 0:
                    commonest.append((int(copies[at]), int(places[starts[at]]), int(lines[starts[at]])))
            commonest = heapq.nlargest(_COMMONEST, commonest, key=lambda it: it[0])
        counts, places, lines = np.array(commonest, np.uint64).reshape(-1, 3).T
        yield keyed(places, lines, copies=counts)

    exchange.send(phase, rows())


def _groups(
    batches: Iterator[Rows], most: int
) -> Iterator[tuple[Rows, NDArray[np.int64], NDArray[np.int64]]]:
    """Rows, where each key starts, and its copies: 0 for up to `most`, and -1 until they are known.

    A batch's last key may go on. Just enough of its rows wait for the next to tell that it is repeated.
    """
    waiting: list[Rows] = []
    passed = 0  # the rows with that key that did not wait
    for coming in batches:
        rows = exchange.joined([*waiting, coming])
        starts = exchange.group_starts(rows)
        copies = np.diff(starts, append=len(rows))
        copies[0] += passed
        stop = max(int(starts[-1]), len(rows) - most - 1)
        waiting, passed = [rows[stop:]], int(copies[-1]) - (len(rows) - stop)
        copies[copies <= most] = 0
        copies[-1] = -1
        yield rows[:stop], starts, copies
    for rows in waiting:
        yield rows, np.array([0]), np.array([passed + len(rows) if len(rows) > most else 0])


def remove(phase: Attributes) -> None:
    key = phase["settings"]["key"]

    def found() -> Iterator[tuple[int, tuple[int, int]]]:
        for rows in exchange.receive(phase):
            records = numbers(rows, KEY) - first_key(phase["number"], phase["count"])
            lines = zip(numbers(rows, TIE).tolist(), numbers(rows, "copies").tolist(), strict=True)
            yield from zip(records.tolist(), lines, strict=True)

    repeats = FoundByRecord(found())

    def judge(verdicts: Verdicts, _: object) -> None:
        repeated = repeats.of_next(len(verdicts.batch))
        for row, text in enumerate(verdicts.batch.texts(key)):
            if row in repeated:
                distinct, lines = _distinct_lines(text), text.split("\n")
                unwanted = {distinct[line] for line, _ in repeated[row]}
                kept = [line for line in lines if line.strip() not in unwanted]
                verdicts.set(row, {key: (text := "\n".join(kept))})
                verdicts.count(row, "removed", "lines", len(lines) - len(kept))
                for line, copies in repeated[row]:
                    if copies:
                        shown = distinct[line][:_LONGEST_SHOWN].encode(errors="backslashreplace").decode()
                        verdicts.count(row, "commonest", shown, copies)
            if not text.strip():
                verdicts.drop(row, "no lines left")

    filter_shard("line_dedup", judge)

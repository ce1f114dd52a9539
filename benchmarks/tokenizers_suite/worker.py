"""One measurement in this process: `python -m benchmarks.tokenizers_suite.worker JOB`, both ways in JSON."""

import hashlib
import json
import math
import os
import pickle
import string
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.tokenizers_suite.contenders import LIBRARIES, Contender

Result = dict[str, Any]


def timed(call: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    value = call()
    return value, time.perf_counter() - start


def memory_mb(measure: str) -> float:
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if measure in line)
    return int(line.split()[1]) * 1024 / 1e6


def digest(ids: Any) -> str:
    return hashlib.sha256(np.ascontiguousarray(ids, np.uint32).data).hexdigest()


def rotated(texts: list[str], places: int) -> Iterator[str]:
    """The texts with each letter moved along the alphabet: as many words again, nearly all of them new."""
    alphabets = string.ascii_lowercase.encode(), string.ascii_uppercase.encode()
    moved = b"".join(letters[places:] + letters[:places] for letters in alphabets)
    table = bytes.maketrans(b"".join(alphabets), moved)
    return (text.encode().translate(table).decode() for text in texts)


def encode(
    library: Contender,
    texts: list[str],
    model: str,
    *,
    copies: int = 1,
    check: bool = True,
    may_refuse: bool = False,
) -> Result:
    try:
        tok, texts = library.load(model), texts * copies
    except Exception as error:
        if not may_refuse:
            raise
        return {"seconds": math.inf, "refused": str(error)}
    batch, seconds = timed(lambda: library.encode_batch(tok, texts))
    if not check:
        return {"seconds": seconds}
    ids = library.flat_ids(batch)
    return {"seconds": seconds, "digest": digest(ids[len(ids) - len(ids) // copies :])}


def encode_each(library: Contender, texts: list[str], model: str) -> Result:
    call = library.encoder(library.load(model))
    call("The first call may set things up.")
    start = time.perf_counter()
    for text in texts:
        call(text)
    seconds = (time.perf_counter() - start) / len(texts)
    return {"seconds": seconds, "digest": digest(np.concatenate([library.ids(call(text)) for text in texts]))}


def decode(library: Contender, texts: list[str], model: str, *, arrays: bool) -> Result:
    tok = library.load(model)
    rows: list[Any] = [np.array(library.ids(ids), np.uint32) for ids in map(library.encoder(tok), texts)]
    if not (arrays and library.decodes_arrays):
        rows = [row.tolist() for row in rows]
    call = library.decoder(tok)
    decoded, seconds = timed(lambda: list(map(call, rows)))
    if decoded != texts:
        raise SystemExit("the ids did not decode to their texts")
    return {"seconds": seconds}


def load(library: Contender, texts: list[str], model: str) -> Result:
    tok, seconds = timed(lambda: library.load(model))
    return {"seconds": seconds, "digest": digest(library.ids(library.encoder(tok)(texts[0])))}


def train(library: Contender, texts: list[str], model: str, *, size: int) -> Result:
    trained, seconds = timed(lambda: library.train(texts, size - 256))
    result = {"seconds": seconds, "peak_mb": memory_mb("VmHWM")}
    listing = " ".join(part.hex() for pair in library.merges(trained) for part in pair)
    return result | {"digest": hashlib.sha256(listing.encode()).hexdigest()}


def train_on_stream(library: Contender, texts: list[str], model: str, *, size: int, copies: int) -> Result:
    making = 0.0

    def stream() -> Iterator[str]:
        nonlocal making
        for places in range(copies):
            copy, seconds = timed(lambda: list(rotated(texts, places)))  # noqa: B023
            making += seconds
            yield from copy

    return {"seconds": timed(lambda: library.train(stream(), size - 256))[1] - making}


def fill_caches(library: Contender, texts: list[str], model: str, *, copies: int) -> Result:
    """The memory in use after each of many corpora whose words are new. The ids are dropped."""
    tok, resident = library.load(model), []
    start = time.perf_counter()
    for places in range(1, copies + 1):
        library.encode_batch(tok, list(rotated(texts, places)))
        resident.append(memory_mb("VmRSS"))
    return {"seconds": time.perf_counter() - start, "resident_mb": resident}


TASKS: list[Callable[..., Result]] = [encode, encode_each, decode, load, train, train_on_stream, fill_caches]


def main() -> None:
    job = json.loads(sys.argv[1])
    library = LIBRARIES[job["library"]](len(os.sched_getaffinity(0)))
    # From a pickle, strings are new: Python has kept no UTF-8 form of them for anyone.
    with Path(job["corpus"]).open("rb") as file:
        texts = pickle.load(file)
    task = next(task for task in TASKS if task.__name__ == job["task"])
    result = task(library, texts, job["model"], **job["options"])
    print("\n" + json.dumps(result))  # on a line of its own, whatever a library has printed


if __name__ == "__main__":
    main()

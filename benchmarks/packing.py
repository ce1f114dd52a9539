"""Packs the chats with PackedDataset and with TRL's pack_dataset, and plans a million documents."""

import argparse
import sys
import tempfile
from collections import deque
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks._peers import add_common_options, made_once
from benchmarks._process import BenchmarkError, run_pinned
from benchmarks.loaders import race
from flakemill import (
    BPETokenizer,
    DataLoader,
    PackedDataset,
    TokenArray,
    Tokenizer,
    TokenWriter,
    read_records,
)

TRL = "trl==1.20.0"
COPIES, SEQ_LEN, MANY = 30, 2048, 1_000_000

_PLAN = """
import sys, time
from flakemill import PackedDataset
start = time.process_time()
if sys.argv[1:]:
    PackedDataset(sys.argv[1], int(sys.argv[2]), "split")[0]
print(time.process_time() - start)
"""


def trl_packer(peers: Path) -> Any:
    """TRL alone, beside this environment's `datasets`. Its dependencies would bring PyTorch with CUDA."""

    def install(target: Path) -> None:
        run_pinned([sys.executable, "-Im", "pip", "install", "--no-deps", f"--target={target}", TRL])

    sys.path.append(str(made_once(peers, "trl", TRL.encode(), install)))
    import_module("datasets").disable_progress_bars()
    return import_module("trl.data_utils").pack_dataset


def write_chats(data: Path, folder: Path) -> None:
    from huggingface_hub import snapshot_download

    if not (file := data / "chat" / "oasst1-en.jsonl").is_file():
        raise BenchmarkError(f"there is no {file}; name the corpora's folder with --data")
    tok = Tokenizer(snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns="tokenizer*"))
    chats = [
        tok.apply_chat_template(row["messages"], return_assistant_tokens_mask=True)
        for row in read_records(file)
    ]
    for name, copies in (("once", 1), ("many", COPIES)):
        with TokenWriter(folder / name, tok) as writer:
            for chat in chats * copies:
                writer.add_ids(chat["input_ids"], chat["assistant_masks"])


def as_table(prefix: Path) -> Any:
    """The same ids and masks in memory, in the narrowest types that `datasets` would give them."""
    import datasets
    import pyarrow as pa

    tokens = TokenArray.open(prefix)
    assert tokens.masks is not None
    values = {"input_ids": tokens.ids.astype(np.int32), "assistant_masks": tokens.masks.ids.astype(np.int8)}
    offsets = tokens.offsets.astype(np.int32)
    return datasets.Dataset(
        pa.table({name: pa.ListArray.from_arrays(offsets, each) for name, each in values.items()})
    )


def fill(prefix: Path, seq_len: int, pack: Any) -> str:
    chats = TokenArray.open(prefix)
    unmasked = TokenArray(chats.ids, chats.offsets)  # as TRL's packer keeps rows with nothing to learn
    ours, theirs = PackedDataset(unmasked, seq_len, "truncate"), pack(as_table(prefix), seq_len)
    tokens = ours.counts["tokens"]
    if sum(map(sum, theirs["seq_lengths"])) != tokens:
        raise BenchmarkError("the two packed different numbers of tokens")
    shares = [f"{len(rows):,} rows, {tokens / len(rows) / seq_len:.2%} full" for rows in (ours, theirs)]
    return f"{ours.counts['documents']:,} chats in rows of {seq_len:,}: {shares[0]}; TRL {shares[1]}"


def speeds(prefix: Path, pack: Any) -> Iterator[str]:
    def planned() -> PackedDataset:
        return PackedDataset(prefix, SEQ_LEN, "truncate")

    table, tokens = as_table(prefix), planned().counts["tokens"]
    ways = {
        "planning alone": planned,
        "planning, and reading each row": lambda: deque(planned(), 0),
        "planning, and reading shuffled batches of 8": lambda: deque(DataLoader(planned(), 8, True), 0),
    }
    theirs, *ours = race(lambda: pack(table, SEQ_LEN), *ways.values())
    yield f"TRL packs {tokens / 1e6:.1f} million tokens in {theirs * 1e3:.0f} ms"
    for way, seconds in zip(ways, ours, strict=True):
        yield f"{way}: {seconds * 1e3:.0f} ms, {theirs / seconds:.1f} times as fast"


def million(folder: Path) -> str:
    """The documents are short, so that their files are small. Rows are as many times shorter."""
    lengths = np.diff(TokenArray.open(folder / "once").offsets) // 4
    with TokenWriter(folder / "million", BPETokenizer()) as writer:
        writer.add("x" * length for length in np.random.default_rng(0).choice(lengths, MANY).tolist())
    bare = run_pinned([sys.executable, "-c", _PLAN])
    run = run_pinned([sys.executable, "-c", _PLAN, folder / "million", str(SEQ_LEN // 4)])
    return (
        f"planning {MANY:,} documents: {run.json():.2f} s, and {run.peak_mb:.0f} MB at the peak, "
        f"of which Python and NumPy are {bare.peak_mb:.0f} MB"
    )


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="./mill bench packing", description=__doc__)
    add_common_options(parser)
    options = parser.parse_args(arguments)
    pack = trl_packer(options.peers)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_chats(options.data, folder)
        print(fill(folder / "once", 1024, pack), fill(folder / "many", SEQ_LEN, pack), sep="\n", flush=True)
        print(*speeds(folder / "many", pack), million(folder), sep="\n")

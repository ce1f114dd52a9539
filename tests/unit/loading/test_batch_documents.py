"""A batch leads to the records that it was made of."""

import pickle

import pytest

from flakemill import (
    BPETokenizer,
    DataLoader,
    MemoryMappedTextDataset,
    PackedDataset,
    TokenArray,
    TokenWriter,
    write_records,
)
from flakemill.errors import InvalidTypeError, InvalidValueError
from support.loading import plain

TOK = BPETokenizer()
RECORDS = [
    {"id": letter, "text": letter * (number % 11)} for number, letter in enumerate("abcdefghijklmnopqrst")
]


@pytest.fixture
def shards(tmp_path):
    for number, records in enumerate([RECORDS[:7], [], RECORDS[7:15], RECORDS[15:]]):
        with TokenWriter(tmp_path / f"{number}", TOK) as writer:
            writer.add_records(records)
    return [tmp_path / f"{number}" for number in range(4)]


def ids_of(spans):
    """Read from the files, and checked to be of the record that is named."""
    stretches = [TokenArray.open(span.file).ids[span.start : span.stop].tolist() for span in spans]
    for span, ids in zip(spans, stretches, strict=True):
        assert set(TOK.decode(ids).removesuffix("</s>")) <= {span.id}
    return [id for ids in stretches for id in ids]


@pytest.mark.parametrize("workers", [0, 2])
def test_each_batch_of_windows_or_packed_rows(shards, workers):
    mixture = {tuple(shards[:3]): 1, shards[3]: 2}
    windows = pickle.loads(pickle.dumps(MemoryMappedTextDataset(mixture, seq_len=6, targets=True)))
    loader = DataLoader(windows, 3, shuffle=True, num_workers=workers)
    for inputs, targets in map(plain, loader):
        assert list(map(ids_of, loader.documents())) == [
            x + y[-1:] for x, y in zip(inputs, targets, strict=True)
        ]
    loader = DataLoader(PackedDataset(mixture, 8, "split", pad_id=0), 3, shuffle=True, num_workers=workers)
    for batch in map(plain, loader):
        assert list(map(ids_of, loader.documents())) == [
            list(filter(None, row)) for row in batch["input_ids"]
        ]


def test_arrays_in_memory_and_text(tmp_path):
    rows = PackedDataset(TokenArray.from_lists([[5], [6, 7]], document_ids=["a", 2]), 4)
    assert rows.documents(-1) == [(2, None, 1, 1, 3), ("a", None, 0, 0, 1)]
    write_records(tmp_path / "a.jsonl", RECORDS)
    text = MemoryMappedTextDataset(tmp_path / "a.jsonl", TOK, 4, cache_dir=tmp_path / "cache")
    assert [span.id for span in text.documents(0)] == ["a", "b", "c"]
    with pytest.raises(InvalidValueError, match="not delivered"):
        DataLoader(rows).documents()
    with pytest.raises(InvalidTypeError, match="cannot tell"):
        DataLoader([1]).documents()

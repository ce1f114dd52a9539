"""How the compiled core reads strings and columns."""

import datasets
import numpy as np
import pyarrow as pa
import pytest

from flakemill._native import columns
from flakemill._native import texts as _texts
from flakemill.errors import InvalidTypeError, InvalidValueError
from flakemill.tokenizers._native import encoder as _encoder
from support.vocabularies import BYTES, rows

TEXTS = [
    "plain",
    "",
    "café",
    "猫 and more than twelve bytes",
    "🙂",
    "\0",
    "plain",
    "é猫 x" * 9000,
    "\uffff" * 20,
]


def read(texts):
    """With no merges, the ids are the bytes that were read."""
    return [bytes(row).decode() for row in rows(_encoder.Encoder(BYTES, []).encode_batch(texts, 2))]


def raw_column(offsets, data):
    buffers = [None, pa.py_buffer(np.array(offsets, np.int32)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)


@pytest.mark.parametrize("form", [list, tuple, iter, np.array, lambda texts: np.array(texts, object)])
def test_python_strings(form):
    texts = [text for text in TEXTS if text != "\0"]  # which NumPy's own strings drop
    assert read(form(texts)) == texts
    assert read(form([])) == []


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.string_view(), "dictionary"], ids=str)
def test_arrow_columns_whole_sliced_and_in_chunks(kind, monkeypatch):
    monkeypatch.setattr(columns, "ROWS", 4)
    texts = [None, *TEXTS]
    array = pa.array(texts).dictionary_encode() if kind == "dictionary" else pa.array(texts, kind)
    assert read(array[1:]) == TEXTS
    assert read(array[3:6]) == texts[3:6]
    assert read(array[:0]) == []
    assert read(pa.chunked_array([array[5:], array[:0], array[1:5]])) == texts[5:] + texts[1:5]
    with pytest.raises(InvalidTypeError, match=r"texts\[9\] is None"):
        read(pa.chunked_array([array[1:], array]))


@pytest.mark.parametrize(
    "change",
    [
        lambda data: data,
        lambda data: data.select(range(2, 6)),
        lambda data: data.select([7, 0, 0, 3]),
        lambda data: data.select([]),
        lambda data: data.shuffle(seed=1).with_format("numpy"),
        lambda data: datasets.concatenate_datasets([data, data.shuffle(seed=2)]),
    ],
)
def test_datasets_columns_are_read_in_place(change, monkeypatch):
    data = change(datasets.Dataset.from_dict({"text": TEXTS}))
    expected = [row["text"] for row in data.with_format(None)]
    monkeypatch.setattr(datasets.Column, "__iter__", None)
    assert read(data["text"]) == expected


def test_transformed_and_nested_columns_give_what_iterating_gives():
    data = datasets.Dataset.from_dict({"text": ["a", "b"], "outer": [{"inner": "c"}, {"inner": "d"}]})
    upper = data.with_transform(lambda batch: {"text": [text.upper() for text in batch["text"]]})
    assert read(upper["text"]) == ["A", "B"]
    assert read(data["outer"]["inner"]) == ["c", "d"]


@pytest.mark.parametrize(
    ("texts", "kind", "words"),
    [
        (["a", None], InvalidTypeError, r"texts\[1\] is None"),
        (["a", "b", 1.5], InvalidTypeError, r"texts\[2\] is 1.5 \(float\)"),
        ([b"a"], InvalidTypeError, r"texts\[0\] is b'a'"),
        ([["a"]], InvalidTypeError, r"texts\[0\] is \['a'\]"),
        ("one text", InvalidTypeError, "pass a list"),
        ({"key": "value"}, InvalidTypeError, "pass a list"),
        (pa.array([1]), InvalidTypeError, "column of int64"),
        (pa.array([b"a"]), InvalidTypeError, "column of binary"),
        (pa.array([None]), InvalidTypeError, r"texts\[0\] is None"),
        (pa.DictionaryArray.from_arrays([0, 1], ["a", None]), InvalidTypeError, r"texts\[1\] is None"),
        (
            ["a" * 99] * 9000 + ["b" * 40 + "\udc80" + "b" * 40] * 9000,
            InvalidValueError,
            r"\[9000\].*DC80.*40",
        ),
        (["🙂" * 20 + "\ud800" * 20], InvalidValueError, r"texts\[0\] holds a lone surrogate"),
        (raw_column([0, 1, 2, 3], "aé".encode()), InvalidValueError, r"texts\[1\] is not valid UTF-8"),
        (raw_column([0, 9, 1], b"ab"), InvalidValueError, "damaged"),
        (pa.DictionaryArray.from_arrays([7], ["a"], safe=False), InvalidValueError, "damaged"),
    ],
    ids=range(15),
)
def test_bad_texts_are_named(texts, kind, words):
    with pytest.raises(kind, match=words):
        read(texts)


@pytest.mark.parametrize(
    "bad", [b"\xff", b"\x80", b"\xc0\xaf", b"\xe0\x9f\xbf", b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"\xe7\x8c"]
)
@pytest.mark.parametrize("before", [0, 7, 20_000])
def test_every_kind_of_invalid_utf8_is_refused(bad, before):
    for data in (b"a" * before + bad, b"a" * before + bad + b" and more"):
        with pytest.raises(InvalidValueError, match="not valid UTF-8"):
            read(raw_column([0, len(data)], data))


def test_a_stream_is_read_one_batch_ahead_and_errors_keep_their_place():
    stream = iter(["abcd"] * 7 + [None])
    batches = _texts.read_batches(["x", stream], nested=True, size=9)
    assert next(batches).count == 3
    assert stream.__length_hint__() == 6
    with pytest.raises(InvalidTypeError, match=r"texts\[1\]\[7\] is None"):
        list(batches)


def test_a_long_text_is_shared_out_whatever_its_script():
    for text in ("word " * 20_000, "猫，" * 50_000, "1," * 50_000):
        (batch,) = _texts.read_batches([text])
        assert batch.block_count >= 5

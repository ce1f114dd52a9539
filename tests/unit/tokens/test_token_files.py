"""TokenWriter and TokenArray.open."""

import json
import os
import pickle
import resource
import signal
import subprocess
import sys
import tracemalloc
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

from flakemill import BPETokenizer, TokenArray, Tokenizer, TokenWriter
from flakemill.errors import FormatError, InvalidTypeError, InvalidValueError, MissingFileError
from flakemill.tokens import encoding, files, writer
from support.loading import names_in

TEXTS = ["one fish", "", "naïve café ☕", "spelling </s> is only text", "x" * 300] * 7
FIXTURES = Path(__file__).parents[2] / "fixtures"


@pytest.fixture(scope="module")
def tok():
    return BPETokenizer()


@pytest.fixture
def prefix(tmp_path, tok):
    with TokenWriter(tmp_path / "tokens", tok) as out:
        out.add(TEXTS)
    return tmp_path / "tokens"


def rows(prefix):
    return [row.tolist() for row in TokenArray.open(prefix)]


def of_size(id_limit, eos=0):
    return SimpleNamespace(
        vocab_size=9,
        _id_limit=id_limit,
        eos_token_id=eos,
        pad_token_id=None,
        fingerprint="f",
        encode_batch=None,
    )


SOURCES = {
    "list": list,
    "generator": lambda texts: (text for text in texts),
    "arrow": pa.array,
    "chunked": lambda texts: pa.chunked_array([texts[:3], [], texts[3:]], pa.large_string()),
    "dictionary": lambda texts: pa.array(texts).dictionary_encode(),
    "views": lambda texts: pa.array(texts, pa.string_view()),
}


@pytest.mark.parametrize("source", SOURCES)
def test_bytes_depend_on_neither_the_source_nor_the_batches(prefix, tok, source, monkeypatch):
    monkeypatch.setattr(encoding, "BATCH_SIZE", 40)
    monkeypatch.setattr(writer, "ROWS_AT_ONCE", 4)
    monkeypatch.setattr(writer, "WORTH_A_THREAD", 100)
    with TokenWriter(prefix.with_name("other"), tok) as out:
        out.add(SOURCES[source](TEXTS))
    for suffix in (".bin", ".idx", ".meta.json"):
        assert prefix.with_name("other" + suffix).read_bytes() == Path(f"{prefix}{suffix}").read_bytes()


def test_each_text_ends_with_eos_and_the_bin_is_a_flat_array(prefix, tok):
    expected = [[*tok.encode(text, allow_special=False), tok.eos_token_id] for text in TEXTS]
    assert rows(prefix) == rows(f"{prefix}.bin") == expected
    assert np.fromfile(f"{prefix}.bin", np.uint16).tolist() == [id for row in expected for id in row]
    opened = TokenArray.open(prefix)
    assert opened.pad_id == tok.pad_token_id
    assert pickle.loads(pickle.dumps(opened)) == opened
    assert names_in(prefix.parent) == ["tokens.bin", "tokens.idx", "tokens.meta.json"]


def test_nothing_is_appended_when_told_so_or_to_ids(tmp_path, tok):
    with TokenWriter(tmp_path / "a.b", tok, append_eos=False) as out:
        out.add(["hi"])
    assert rows(tmp_path / "a.b") == [tok.encode("hi")]
    with TokenWriter(tmp_path / "a.b", tok) as out:
        out.add_ids([5, 6])
        out.add_ids([])
    assert rows(tmp_path / "a.b") == [[5, 6], []]


def test_no_documents(tmp_path, tok):
    with TokenWriter(tmp_path / "new" / "empty", tok) as out:
        out.add([])
    assert rows(tmp_path / "new" / "empty") == []


@pytest.mark.parametrize(("size", "dtype"), [(65_536, np.uint16), (65_537, np.int32), (119_547, np.int32)])
def test_the_width_follows_the_largest_id_and_nothing_wraps(tmp_path, size, dtype):
    with TokenWriter(tmp_path / "t", of_size(size)) as out:
        out.add_ids([size - 1, 0])
        for bad in (size, -1, 2**40):
            with pytest.raises(InvalidValueError, match=f"id {bad} does not fit"):
                out.add_ids([1, bad])
    assert TokenArray.open(tmp_path / "t").ids.dtype == dtype
    assert rows(tmp_path / "t") == [[size - 1, 0]]


def test_text_gets_ids_above_65535_and_one_eos(tmp_path):
    vocab = {"<unk>": 0, "</s>": 1, "a": 2, "far": 119_546}
    text, eos = {"Sequence": {"id": "A", "type_id": 0}}, {"SpecialToken": {"id": "</s>", "type_id": 0}}
    ends_with_eos = {
        "type": "TemplateProcessing",
        "single": [text, eos],
        "pair": [text, text],
        "special_tokens": {"</s>": {"id": "</s>", "ids": [1], "tokens": ["</s>"]}},
    }
    (tmp_path / "tokenizer_config.json").write_text('{"eos_token": "</s>"}')
    for post_processor in (None, ends_with_eos):
        spec = {
            "added_tokens": [],
            "pre_tokenizer": {"type": "WhitespaceSplit"},
            "post_processor": post_processor,
            "model": {"type": "WordLevel", "vocab": vocab, "unk_token": "<unk>"},
        }
        (tmp_path / "tokenizer.json").write_text(json.dumps(spec))
        with TokenWriter(tmp_path / "t", Tokenizer(tmp_path)) as out:
            out.add(["a far", ""])
        assert rows(tmp_path / "t") == [[2, 119_546, 1], [1]]


def test_documents_without_a_mask_count_in_full(tmp_path, tok):
    with TokenWriter(tmp_path / "t", tok) as out:
        out.add(["ab"])
        out.add_ids([7, 8, 9], mask=[False, True, False])
        out.add_ids([4])
        for bad in ([1], [0, 2]):
            with pytest.raises(InvalidValueError, match="mask must"):
                out.add_ids([7, 8], bad)
    assert rows(tmp_path / "t.mask") == [[1, 1, 1], [0, 1, 0], [1]]
    assert files.token_prefixes(names_in(tmp_path)) == ["t"]
    with TokenWriter(tmp_path / "t", tok) as out:
        out.add(["ab"])
    assert not list(tmp_path.glob("*mask*"))


@pytest.mark.parametrize("nameless_files", [True, False])
def test_an_interruption_leaves_the_old_files_alone(prefix, tok, nameless_files, monkeypatch):
    if not nameless_files:
        monkeypatch.setattr(os, "O_TMPFILE", os.O_DIRECTORY, raising=False)  # as an old kernel reads it
    before = {path: path.read_bytes() for path in prefix.parent.iterdir()}
    with pytest.raises(KeyboardInterrupt), TokenWriter(prefix, tok) as out:
        out.add_ids([1], [1])
        raise KeyboardInterrupt
    assert {path: path.read_bytes() for path in prefix.parent.iterdir()} == before
    with TokenWriter(prefix, tok) as out:
        out.add_ids([1])
    assert rows(prefix) == [[1]]
    prefix.with_name("plain").touch()
    assert len({path.stat().st_mode for path in prefix.parent.iterdir()}) == 1


def test_a_failed_write_is_reported_and_never_published(tmp_path, tok):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(InvalidValueError, match="earlier write"), TokenWriter(tmp_path / "t", tok) as out:
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
        try:
            with pytest.raises(OSError, match="too large"):
                out.add(["x" * writer.WORTH_A_THREAD])
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not names_in(tmp_path)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("fault", ["text", "reader"])
def test_an_add_that_raises_adds_nothing(tmp_path, tok, threads, fault, monkeypatch):
    monkeypatch.setattr(encoding, "BATCH_SIZE", 40)
    monkeypatch.setattr(writer, "WORTH_A_THREAD", 20)

    def texts():
        yield from TEXTS
        if fault == "reader":
            raise InvalidTypeError("texts[35] is unreadable")
        yield from [None, *TEXTS]

    for name in ("clean", "failed"):
        with TokenWriter(tmp_path / name, tok, threads=threads) as out:
            out.add_ids([7, 8], mask=[0, 1])
            if name == "failed":
                with pytest.raises(InvalidTypeError, match=r"texts\[35\]"):
                    out.add(texts())
            out.add(["after"])
    for suffix in (".bin", ".idx", ".mask.bin", ".mask.idx", ".meta.json"):
        assert (tmp_path / f"failed{suffix}").read_bytes() == (tmp_path / f"clean{suffix}").read_bytes()


def test_a_killed_writer_leaves_nothing(tmp_path):
    script = (
        "import os, flakemill\n"
        "with flakemill.TokenWriter('t', flakemill.BPETokenizer()) as out:\n"
        "    out.add(['text'] * 9000)\n"
        "    os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == -signal.SIGKILL
    assert not names_in(tmp_path)


def test_memory_does_not_grow_with_the_number_of_documents(tmp_path, tok, monkeypatch):
    monkeypatch.setattr(encoding, "BATCH_ROWS", 1000)
    monkeypatch.setattr(writer, "ROWS_AT_ONCE", 1000)
    peaks = []
    for count in (5_000, 50_000):
        tracemalloc.start()
        with TokenWriter(tmp_path / "t", tok) as out:
            out.add("ab" for _ in range(count))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 45_000  # under a byte for each further document


def test_misuse(tmp_path, tok, monkeypatch):
    monkeypatch.setattr(encoding, "BATCH_SIZE", 40)
    with pytest.raises(InvalidValueError, match="inside its block"):
        TokenWriter(tmp_path / "t", tok).add(["a"])
    with pytest.raises(InvalidTypeError, match="one of flakemill's"):
        TokenWriter(tmp_path / "t", "gpt2")
    with pytest.raises(InvalidValueError, match="must end with a name"):
        TokenWriter(f"{tmp_path}/", tok)
    with (
        pytest.raises(InvalidValueError, match="append_eos=False"),
        TokenWriter(tmp_path / "t", of_size(9, None)) as out,
    ):
        out.add(["a"])
    with TokenWriter(tmp_path / "t", tok) as out:
        with pytest.raises(InvalidTypeError, match="pass a list"):
            out.add("one text")
        with pytest.raises(InvalidTypeError, match=r"texts\[35\]"):
            out.add([*TEXTS, None])


@pytest.mark.parametrize(
    ("suffix", "damage", "message"),
    [
        (".bin", lambda data: data[:-2], "truncated"),
        (".bin", lambda data: data + b"\0\0", "not a pair"),
        (".bin", lambda data: data[::-1], "mismatched"),
        (".idx", lambda data: data[:-1], "truncated"),
        (".idx", lambda data: data[:20], "truncated"),
        (".idx", lambda data: b"", "truncated"),
        (".idx", lambda data: b"PK" + data, "not the index"),
        (".idx", lambda data: data[:17] + b"\7" + data[18:], "not a type of integer"),
        (".meta.json", lambda data: data[:-9], "damaged"),
        (".meta.json", lambda data: b"[]", "does not describe"),
        (".meta.json", lambda data: json.dumps({"version": 2}).encode(), "Upgrade"),
    ],
)
def test_damage_is_reported(prefix, suffix, damage, message):
    path = Path(f"{prefix}{suffix}")
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(FormatError, match=message):
        TokenArray.open(prefix)


def test_a_pair_opens_without_its_sidecar_and_its_index_is_checked_on_first_use(prefix):
    expected = rows(prefix)
    Path(f"{prefix}.meta.json").unlink()
    assert rows(prefix) == expected
    with Path(f"{prefix}.idx").open("r+b") as index:
        index.seek(files.HEADER.size + 4)
        index.write(b"\x09")
    with pytest.raises(FormatError, match="lengths and positions disagree"):
        rows(prefix)
    Path(f"{prefix}.bin").unlink()
    with pytest.raises(MissingFileError, match=r"tokens\.bin"):
        TokenArray.open(prefix)


def test_a_mask_that_was_overwritten_is_noticed(tmp_path, tok):
    with TokenWriter(tmp_path / "t", tok) as out:
        out.add_ids([5, 6, 7], mask=[0, 1, 1])
    assert files.read_mask(files.read_pair(tmp_path / "t"))
    (tmp_path / "t.mask.bin").write_bytes(bytes(3))
    with pytest.raises(FormatError, match=r"t\.mask\.bin is damaged"):
        files.read_mask(files.read_pair(tmp_path / "t"))


def test_version_1_files_open():
    assert rows(FIXTURES / "tokens-v1") == [[108, 109, 3], [7, 8, 9]]
    assert rows(FIXTURES / "tokens-v1.mask") == [[1, 1, 1], [0, 1, 1]]
    assert TokenArray.open(FIXTURES / "tokens-v1").pad_id == 0


def test_a_datasets_column_is_written_in_its_own_order(tmp_path, tok, monkeypatch):
    import datasets

    monkeypatch.setattr(encoding, "BATCH_SIZE", 40)
    table = datasets.Dataset.from_dict({"text": TEXTS, "other": range(len(TEXTS))})
    with TokenWriter(tmp_path / "t", tok, append_eos=False) as out:
        out.add(table["text"])
        out.add(table.select([4, 0, 2])["text"])
    assert [tok.decode(row) for row in rows(tmp_path / "t")] == [*TEXTS, TEXTS[4], TEXTS[0], TEXTS[2]]

"""`load`, and the search for `__main__`."""

import collections
import datetime
import decimal
import os
import pickle
import shutil
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import flakemill
from flakemill import BPETokenizer, FlakemillError, TensorDataset, TokenArray, load
from flakemill.results import unpickler
from flakemill.results.allowed import OUR_CLASSES
from flakemill.results.pickles import refers_to_main
from support.results import make_result

PROTOCOLS = range(pickle.HIGHEST_PROTOCOL + 1)

PLAIN = [
    *(None, True, 2**80, 1.5, 2j, "é", b"", b"\xff", bytearray(b"\xfe"), bytearray(), range(3), slice(1, 2)),
    *({1, 2}, frozenset("a"), {"a": [(1,)]}, collections.OrderedDict(a=1), collections.Counter("aab")),
    *(collections.deque([1], 3), collections.defaultdict(list, a=[1]), collections.defaultdict(int)),
    *(datetime.date(2020, 1, 2), datetime.datetime(2020, 1, 2, tzinfo=datetime.UTC), decimal.Decimal("1.5")),
]
ARRAYS = [
    np.arange(6).reshape(2, 3),
    np.asfortranarray(np.arange(6.0).reshape(2, 3)),
    np.arange(24).reshape(2, 3, 4).transpose(1, 0, 2),
    np.arange(9, dtype=">u2")[::2],
    np.empty((0, 3), bool),
    np.array(5, np.float16),
    np.array(["a", "שלום"]),
    np.array([b"a"]),
    np.array(["2020-01-01"], "M8[D]"),
    np.array([3], "m8[5ms]"),
    np.array([(1, [2.0, 3.0])], [("a", "i1"), ("b", "f4", 2)]),
    np.array([[1, 2], [3], None], object),
    np.asfortranarray(np.array([[1, "a"], [None, 2.0]], object)),
    *([np.array(["a", "b" * 40], "T")] if hasattr(np.dtypes, "StringDType") else []),
]
SCALARS = [np.int8(3), np.float32(1.5), np.True_, np.str_("é"), np.str_(""), np.datetime64("2020-01-01")]


class Calls:
    def __init__(self, *reduced):
        self.reduced = reduced

    def __reduce__(self):
        return self.reduced


@pytest.fixture
def dropped(tmp_path):
    return lambda data: make_result(tmp_path / "result", {"a.pkl": data}) / "a.pkl"


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("extra", [[], [np.int8(1)]], ids=["quick", "vetting"])
def test_plain_data_and_our_classes(dropped, protocol, extra):
    tok = BPETokenizer()
    tok.train(["one two three"], vocab_size=270)
    data = TensorDataset(tok.encode_batch(["one", "three two"]), [0, 1])
    plain, data, loaded, _ = load(dropped(pickle.dumps((PLAIN, data, tok, extra), protocol)))
    assert repr(plain) == repr(PLAIN)
    assert [(loaded.decode(ids), label) for ids, label in data] == [("one", 0), ("three two", 1)]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_numpy_objects(dropped, protocol):
    content = (ARRAYS, SCALARS, ARRAYS[0], np.dtype("f4"))
    arrays, scalars, again, dtype = load(dropped(pickle.dumps(content, protocol)))
    for loaded, array in zip(arrays, ARRAYS, strict=True):
        assert (type(loaded), loaded.dtype, loaded.shape) == (np.ndarray, array.dtype, array.shape)
        assert loaded.tolist() == array.tolist() if not array.dtype.names else loaded == array
        assert loaded.flags.writeable
    assert repr(scalars) == repr(SCALARS)
    assert again is arrays[0]
    assert dtype == np.float32


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_numpy_1_wrote_it(dropped, protocol):
    # A list of one pickle for each protocol, written by NumPy 1.26.4.
    written = pickle.loads((Path(__file__).parents[2] / "fixtures/numpy-1.pkl").read_bytes())[protocol]
    assert b"numpy.core" in written
    numbers, words, ragged, scalar = load(dropped(written))
    assert (numbers.tolist(), words.tolist(), ragged.tolist()) == ([[0, 2], [1, 3]], ["é"], [[1], None])
    assert repr(scalar) == repr(np.float32(0.5))


def test_every_class_that_may_be_loaded(dropped, tmp_path):
    words = flakemill.SimpleTokenizer()
    words.train(["one two"])
    words.save(tmp_path / "tokenizer.json")
    tokens, tensor = TokenArray([1], [0, 1]), flakemill.Tensor.from_numpy(np.arange(2))
    objects = [BPETokenizer(), words, flakemill.Tokenizer(tmp_path), tokens, tensor, TensorDataset(tensor)]
    assert {type(item).__name__ for item in objects} == set(OUR_CLASSES)
    loaded = load(dropped(pickle.dumps(objects)))
    assert list(map(type, loaded)) == list(map(type, objects))
    assert pickle.dumps(loaded) == pickle.dumps(objects)


@pytest.mark.parametrize("wrap", [lambda it: it, lambda it: np.array([it], object)], ids=["bare", "in array"])
def test_code_is_refused_and_never_runs(dropped, tmp_path, wrap):
    path = dropped(pickle.dumps(wrap(Calls(os.mkdir, (str(tmp_path / "ran"),)))))
    with pytest.raises(FlakemillError, match=r"a\.pkl holds posix\.mkdir.*pickle\.load"):
        load(path)
    assert not (tmp_path / "ran").exists()


_RECONSTRUCT = np.empty(0).__reduce__()[:2]
_UNFLAGGED = Calls(np.dtype, ("O8", False, True), (3, "|", None, None, None, -1, -1, 0))


@pytest.mark.parametrize(
    "data",
    [
        pickle.dumps(Calls(np.ndarray, ((1,), "O", b"A" * 8))),
        pickle.dumps(Calls(*_RECONSTRUCT, (1, (1,), _UNFLAGGED, False, b"A" * 8))),
        pickle.dumps(Calls(*_RECONSTRUCT, (1, (9,), np.dtype(object), False, [1]))),
        pickle.dumps(Calls(*_RECONSTRUCT, (1, (9,), np.dtype(int), False, b"short"))),
        pickle.dumps(np.zeros(1, [("a", object)])),
        pickle.dumps(Calls(bytearray, (1 << 40,))),
        pickle.dumps(Calls(set, (range(1 << 40),))),
        pickle.dumps(Calls(TokenArray, ([1], [0, 1]))),
        pickle.dumps(Calls(TokenArray, ())),
        b"\x80\x04\x8c\x09flakemill\x8c\x11BPETokenizer.save\x93.",
        b"cflakemill\nload\n.",
        pickle.dumps([1, 2])[:-2],
        b"",
        b"text",
    ],
    ids=lambda data: str(len(data)),
)
def test_tricks_and_damage_are_errors(dropped, data):
    with pytest.raises(FlakemillError, match=r"a\.pkl"):
        load(dropped(data))


def test_a_pickle_cannot_patch_a_class(dropped):
    load(dropped(b"ccollections\nCounter\n(N(Vpatched\nI1\ndtb."))
    assert not hasattr(collections.Counter, "patched")


@pytest.mark.parametrize(("content", "message"), [([2], "SHA-256 differs"), ([1, 2, 3], "bytes, not")])
def test_a_changed_file_is_refused(dropped, content, message):
    path = dropped(pickle.dumps([1]))
    path.write_bytes(pickle.dumps(content))
    with pytest.raises(FlakemillError, match=message):
        load(path)


def test_the_manifest_is_found_through_links_and_in_copies(tmp_path):
    result = make_result(tmp_path / "result", {"shards/0/a.pkl": pickle.dumps([1])})
    shard = (result / "shards/0/a.pkl").rename(tmp_path / "elsewhere.pkl")
    (result / "shards/0/a.pkl").symlink_to(shard)
    copy = shutil.copytree(result, tmp_path / "copy")
    (tmp_path / "link.pkl").symlink_to(copy / "shards/0/a.pkl")
    for path in (result / "shards/0/a.pkl", tmp_path / "link.pkl"):
        assert load(str(path)) == [1]
        path.write_bytes(pickle.dumps([2]))
        with pytest.raises(FlakemillError, match="does not match"):
            load(path)


def test_files_that_no_manifest_lists(dropped, tmp_path):
    path = dropped(pickle.dumps([1]))
    with pytest.warns(UserWarning, match="without a check"):
        assert load(shutil.copy(path, tmp_path)) == [1]
    with pytest.raises(FlakemillError, match="not in the manifest"):
        load(shutil.copy(path, path.with_name("b.pkl")))
    with pytest.raises(FlakemillError, match=r"is a folder.*a\.pkl"):
        load(path.parent)
    with pytest.raises(FileNotFoundError):
        load(tmp_path / "absent.pkl")


@pytest.mark.parametrize("protocol", [3, 4, 5])
def test_large_arrays_can_stay_in_the_file(dropped, protocol):
    ids = np.arange(100_000, dtype=np.uint32)
    content = (TensorDataset(TokenArray(ids, [0, 5, len(ids)]), [1, 2]), ids, flakemill.BPETokenizer())
    data, array, tok = unpickler.map_pickle(dropped(pickle.dumps(content, protocol)))
    for mapped in (data.columns[0].ids, array):
        assert np.array_equal(mapped, ids)
        assert not mapped.flags.writeable
    assert tok.vocab_size == 260


@pytest.fixture
def from_script(monkeypatch):
    kinds = [type(name, (), {"__module__": "__main__"}) for name in ("Row", "Table")]
    for kind in kinds:
        monkeypatch.setattr(sys.modules["__main__"], kind.__name__, kind, raising=False)
    return [kind() for kind in kinds]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_references_to_main_are_found(dropped, from_script, protocol):
    path = dropped(pickle.dumps(["Rows", b"x" * 70_000, from_script], protocol))
    assert refers_to_main(path)[0] == "__main__.Row"
    with pytest.raises(FlakemillError, match="the script that defined it"):
        load(dropped(pickle.dumps(from_script)))
    text = ["__main__", "Row", 'if __name__ == "__main__":', "c__main__\nRow\n!", {1}]
    assert refers_to_main(dropped(pickle.dumps(text, protocol))) == []


def test_main_is_found_in_other_files_that_are_pickles(tmp_path, from_script):
    (tmp_path / "several").write_bytes(pickle.dumps(1) + pickle.dumps(from_script[0]))
    with zipfile.ZipFile(tmp_path / "model.pt", "w") as archive:
        archive.writestr("model/data.pkl", pickle.dumps(from_script[0], 2))
    assert refers_to_main(tmp_path / "several") == refers_to_main(tmp_path / "model.pt") == ["__main__.Row"]
    for name, content in {
        "empty.pkl": b"",
        "bad.pkl": b"\xffc__main__\n",
        "a.py": b"c__main__\nA\n.",
    }.items():
        (tmp_path / name).write_bytes(content)
        assert refers_to_main(tmp_path / name) == []

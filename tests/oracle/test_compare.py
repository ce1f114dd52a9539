"""Comparing two results, and measuring their files."""

import gzip
import json
import os
import pickle
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest

from flakemill import BPETokenizer, FlakemillError, TensorDataset, TokenArray, TokenWriter, write_records
from flakemill.cli.report.comparison import print_differences
from flakemill.formats import compression
from flakemill.host.inspection.differences import compare
from flakemill.results import pickles
from flakemill.results.measure import measure
from support.results import make_result

TEXTS = [f"the cat number {number} sat on a mat" for number in range(5000)]
EDITED = [*TEXTS[:4500], "a dog ran off", *TEXTS[4501:]]


def trained(texts, size=280):
    tok = BPETokenizer()
    tok.train(texts, vocab_size=size)
    return tok


TOK = trained(TEXTS)


def corpus(texts, tok=TOK):
    return pickle.dumps((TensorDataset(tok.encode_batch(texts), np.arange(len(texts))), tok))


def write_tokens(folder, texts, tok=TOK, name="train"):
    folder.mkdir(parents=True, exist_ok=True)
    with TokenWriter(folder / name, tok) as writer:
        writer.add(texts)
    return folder


def changed(record):
    return {field["name"]: (field["a"], field["b"]) for field in record["fields"] if field["differs"]}


@pytest.fixture
def differences(tmp_path):
    def run(a, b, **options):
        found = compare(make_result(tmp_path / "a", a), make_result(tmp_path / "b", b), **options)
        assert json.loads(json.dumps(found)) == found
        return found

    return run


def test_files_and_counts(differences):
    found = differences(
        {"same": "x", "gone": "", "rows.jsonl": "{}\n"}, {"same": "x", "new": "", "rows.jsonl": "{}\n{}\n"}
    )
    changes = {file["name"]: file["change"] for file in found["files"]}
    assert changes == {"gone": "removed", "new": "added", "rows.jsonl": "changed"}
    assert (found["same"], found["identical_files"]) == (False, 1)
    assert [found["counts"][side]["rows"] for side in "ab"] == [1, 2]
    assert [(record["number"], record["only_in"]) for record in found["files"][2]["records"]] == [(2, "b")]


def test_bytes_count_and_the_manifest_does_not(tmp_path):
    a = make_result(tmp_path / "a", {"x.txt": "one\n"}, env={"seed": "1"})
    b = make_result(tmp_path / "b", {"x.txt": "one\n"}, env={"seed": "2"})
    found = compare(a, b)
    assert found["same"]
    assert found["manifest"] == [{"field": "env.seed", "a": "1", "b": "2"}]
    (b / "x.txt").write_text("two\n")
    found = compare(a, b)
    assert (found["same"], found["damaged"]) == (False, {"a": [], "b": ["x.txt"]})


@pytest.mark.parametrize("mapped", [False, True])
def test_a_pickles_rows_are_decoded(differences, monkeypatch, mapped):
    if mapped:
        monkeypatch.setattr(pickles, "_SMALL", 0)
    found = differences({"c.pkl": corpus(TEXTS)}, {"c.pkl": corpus(EDITED)})
    (record,) = found["files"][0]["records"]
    assert (record["table"], record["unit"], record["number"]) == ("[0]", "row", 4500)
    assert changed(record) == {"column 0": (TEXTS[4500], "a dog ran off")}
    assert found["counts"]["a"]["tokens"] == len(TOK.encode_batch(TEXTS).ids)


def test_another_vocabulary_does_not_hide_the_changed_text(differences):
    other = trained([*TEXTS, *["zebra"] * 9000], 282)
    (file,) = differences({"c.pkl": corpus(TEXTS)}, {"c.pkl": corpus(EDITED, other)})["files"]
    assert [record["number"] for record in file["records"]] == [4500]
    (vocabulary,) = file["vocabularies"]
    assert vocabulary["size"] == {"a": 280, "b": 282}
    assert "zebra" in vocabulary["only_in_b"]["examples"]
    (file,) = differences({}, {"c.pkl": corpus(TEXTS, other)}, limit=1)["files"]
    assert [list(changed(record)) for record in file["records"]] == [["column 0, as ids"]]
    assert file["more_records"]


@pytest.mark.parametrize(
    ("a", "b", "place", "fields"),
    [
        ([{"t": "x"}, {"t": "y"}], [{"t": "x"}, {"t": "z"}], ("", 1), {"t": ("y", "z")}),
        ({"test": [1, 2]}, {"test": [1, 2.0]}, ("['test']", 1), {"value": ("2", "2.0")}),
        ({"k": "1"}, {"k": 1}, ("", 0), {"value": ("'1'", "1")}),
        (np.array([[np.nan], [1]]), np.array([[np.nan], [2]]), ("", 1), {"value": ("[1.0]", "[2.0]")}),
        (
            TokenArray([1, 2], [0, 1, 2]),
            TokenArray([1, 2], [0, 1, 1, 2])[:2],
            ("", 1),
            {"text": ("[2]", "[]")},
        ),
    ],
)
def test_other_pickles(differences, a, b, place, fields):
    (record,) = differences({"c.pkl": pickle.dumps(a)}, {"c.pkl": pickle.dumps(b)})["files"][0]["records"]
    assert ((record["table"], record["number"]), changed(record)) == (place, fields)


def test_no_code_runs(differences, tmp_path):
    class Runs:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (file,) = differences({"c.pkl": pickle.dumps(Runs())}, {"c.pkl": pickle.dumps(1)})["files"]
    assert "posix.mkdir" in file["notes"][0]
    assert file["bytes"]["line"] is None
    assert not (tmp_path / "ran").exists()


def test_token_files_are_decoded_by_the_tokenizer_that_made_them(differences, tmp_path):
    for side, texts in (("a", TEXTS), ("b", EDITED)):
        trained(["unrelated"]).save(write_tokens(tmp_path / side, texts) / "tokenizer.json")
    TOK.save(tmp_path / "input/tokenizer.json")
    (record,) = differences({}, {})["files"][0]["records"]
    assert changed(record)["text"][1].startswith("[")
    first, *others = differences({}, {}, inputs=([tmp_path / "input"],) * 2)["files"]
    (record,) = first["records"]
    assert (first["name"], record["unit"], record["number"]) == ("train.bin", "document", 4500)
    assert changed(record)["text"][1] == "a dog ran off</s>"
    assert [file["records"] for file in others] == [[], []]


def test_masks_are_compared_and_not_counted(differences, tmp_path):
    for side, mask in (("a", [0, 1, 1]), ("b", [0, 0, 1])):
        (tmp_path / side).mkdir()
        with TokenWriter(tmp_path / side / "chat", TOK) as writer:
            writer.add_ids([70, 71, 72], mask)
    found = differences({}, {})
    assert (found["counts"]["a"]["rows"], found["counts"]["a"]["tokens"]) == (1, 3)
    assert changed(found["files"][0]["records"][0]) == {"mask": ("[0, 1, 1]", "[0, 0, 1]")}


@pytest.mark.parametrize(("name", "number"), [("r.jsonl", 3), ("r.jsonl.zst", 3), ("r.parquet", 2)])
def test_record_files(differences, tmp_path, name, number):
    for side in "ab":
        texts = ["same", "same", "x" * 500 + side + "y" * 500]
        write_records(tmp_path / side / name, [{"text": text, "n": 1} for text in texts])
    found = differences({}, {})
    (record,) = found["files"][0]["records"]
    assert (record["number"], found["counts"]["b"]["rows"]) == (number, 3)
    a, b = changed(record)["text"]
    assert ("xay" in a, "xby" in b, len(a) < 210) == (True, True, True)


def test_equal_records_in_other_bytes(differences):
    a, b = (gzip.compress(b'{"n": NaN}\n', mtime=time) for time in (1, 2))
    (file,) = differences({"r.jsonl.gz": a}, {"r.jsonl.gz": b})["files"]
    assert (file["notes"], file["bytes"]["offset"]) == (["every record has equal values in both"], 4)


def test_other_text_and_broken_files(differences):
    head = "é\n" * 400_000
    log, broken = differences(
        {"a.log": f"{head}at 1\nend", "r.jsonl": "{}\n{"}, {"a.log": f"{head}at 2\nend", "r.jsonl": "{}\n{}"}
    )["files"]
    assert log["bytes"] == {"offset": 1_200_003, "line": 400_001, "a": "at 1\n", "b": "at 2\n"}
    assert "line 2" in broken["notes"][0]


def test_single_files_and_folders_with_no_manifest(tmp_path):
    write_tokens(tmp_path, ["one"], name="old")
    write_tokens(tmp_path, ["two"], name="new")
    TOK.save(tmp_path / "tokenizer.json")
    found = compare(tmp_path / "old.bin", tmp_path / "new.idx")
    assert changed(found["files"][0]["records"][0]) == {"text": ("one</s>", "two</s>")}
    (tmp_path / "loop").symlink_to(tmp_path)
    assert compare(tmp_path, tmp_path)["identical_files"] == 7
    with pytest.raises(FlakemillError, match="two of a kind"):
        compare(tmp_path, tmp_path / "old.bin")


def test_links_in_a_private_store_are_followed(tmp_path):
    shard = make_result(tmp_path / "nix/store/x-shard", {"a.txt": "a"})
    (tmp_path / "nix/store/y-all").mkdir()
    (tmp_path / "nix/store/y-all/a.txt").symlink_to("/nix/store/x-shard/a.txt")
    assert compare(shard, tmp_path / "nix/store/y-all")["same"]


@pytest.mark.parametrize("chunk", [1, 2, 3, 7, 1 << 18])
def test_blank_lines_are_not_rows(tmp_path, monkeypatch, chunk):
    monkeypatch.setattr(compression, "CHUNK", chunk)
    for content, rows in {b"": 0, b"\n \n{}\r\n\r\n\n {} \n  ": 2, b"{}\n{}": 2}.items():
        (tmp_path / "r.jsonl").write_bytes(content)
        assert measure(tmp_path / "r.jsonl") == {"rows": rows}


def test_tables_are_measured(tmp_path):
    (tmp_path / "t.csv").write_text('a,b\n1,"two\nlines"\n3,x\n')
    table = pa.table({"a": [1, 2]})
    for name, opener in (("f.arrow", pa.ipc.new_file), ("s.arrow", pa.ipc.new_stream)):
        with opener(tmp_path / name, table.schema) as writer:
            writer.write_table(table)
    assert [measure(path) for path in tmp_path.iterdir()] == [{"rows": 2}] * 3


@pytest.mark.parametrize("name", ["a.pkl", "a.parquet", "a.arrow", "a.bin", "a.jsonl.gz", "a.other"])
def test_measuring_never_fails(tmp_path, name):
    for path in (tmp_path / name, tmp_path / "a.idx"):
        path.write_bytes(b"\x1f\x8b\x08 not that")
    assert measure(tmp_path / name) == {}


def test_a_large_pickle_of_small_objects_is_not_loaded_to_be_measured(tmp_path):
    texts = ["flakemill" * 3000 + str(number) for number in range(700)]
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(texts))
    assert pickles.open_pickle(tmp_path / "a.pkl", whole=False) is None
    assert len(pickles.open_pickle(tmp_path / "a.pkl")) == 700


def test_pickled_tokens_that_differ_in_their_masks_alone(tmp_path):
    for name, mask in ("a.pkl", [0, 1]), ("b.pkl", [1, 1]):
        (tmp_path / name).write_bytes(pickle.dumps(TokenArray.from_lists([[5, 6]], masks=[mask])))
    (file,) = compare(tmp_path / "a.pkl", tmp_path / "b.pkl")["files"]
    assert [changed(record) for record in file["records"]] == [{"mask": ("[0, 1]", "[1, 1]")}]


def test_a_very_wide_record_is_printed_in_part(tmp_path, capsys):
    for name, value in ("a.jsonl", 1), ("b.jsonl", 2):
        write_records(tmp_path / name, [dict.fromkeys(map(str, range(500)), 0) | {"last": value}])
    print_differences(compare(tmp_path / "a.jsonl", tmp_path / "b.jsonl"), ("a", "b"))
    printed = capsys.readouterr().out
    assert "last: 2" in printed
    assert "401 more fields" in printed


@pytest.mark.parametrize("keys", [(), ("id",)])
def test_equal_values_of_other_types_and_labels(tmp_path, keys):
    for name, width, labels in ("a.parquet", "int8", ["no", "yes"]), ("b.parquet", "int64", ["yes", "no"]):
        features = {"info": {"features": {"label": {"_type": "ClassLabel", "names": labels}}}}
        schema = pa.schema({"id": width, "label": "int64"}, {"huggingface": json.dumps(features)})
        write_records(tmp_path / name, [{"id": 1, "label": 0}], schema=schema)
    (file,) = compare(tmp_path / "a.parquet", tmp_path / "b.parquet", keys=keys)["files"]
    assert file["notes"][-2:] == [
        "the field 'id' has the type int8 -> int64",
        "the field 'label' has other names for its labels",
    ]


def test_the_command_warns_once_and_prints_to_a_terminal_that_knows_only_ascii(tmp_path):
    text = "Le garçon a déjà mangé à côté de la fenêtre, où l'été était très agréable. "
    for side, end in ("a", "été"), ("b", "hiver"):
        (tmp_path / side).mkdir()
        (tmp_path / side / "rows.csv").write_bytes(f'id,text\n1,"{text * 5}{end}"\n'.encode("cp1252"))
    done = subprocess.run(
        [sys.executable, "-m", "flakemill", "diff", tmp_path / "a", tmp_path / "b", "--key", "id"],
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    assert "\\xe9t\\xe9" in done.stdout
    assert done.stderr.count("warning: rows.csv is not UTF-8") == 1

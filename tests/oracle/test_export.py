"""Exports, as `datasets` and a Markdown parser read them."""

import json
import pickle
import shutil

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tokenizers
from huggingface_hub import DatasetCard
from markdown_it import MarkdownIt

import flakemill as fm
from flakemill._files import sha256_of
from flakemill.host.handover import folder_check, subsets
from flakemill.host.handover.export import export
from flakemill.host.handover.story import Story
from flakemill.results.manifest import read_manifest, write_manifest
from support.project import CHECKOUT

ROWS = [{"id": 2**60 + number, "text": f"row {number}"} for number in range(5)]


@pytest.fixture
def result(tmp_path):
    (tmp_path / "result").mkdir()
    return tmp_path / "result"


def exported(result, inputs=(), name="out", about=None, **fields):
    if not (result / ".flakemill.json").exists():
        files = folder_check.files_in(result)
        listed = {
            name: {"size": path.stat().st_size, "sha256": sha256_of(path)} for name, path in files.items()
        }
        usual = {"name": "datasets.demo", "upstream": {}, "uses": [], "counts": {}, "commands": "", "env": {}}
        write_manifest(result, usual | {"files": listed} | fields)
    sources = {"raw": {"pin": {"form": "url", "url": "https://example.com/a```"}, **(about or {})}}
    story = Story("demo", read_manifest(result), about or {}, sources, "locked", "c" * 40, False, [])
    export(result, inputs, story, result.parent / name)
    assert not any(folder_check.check(result.parent / name))
    return result.parent / name


def load(folder, *subset):
    return datasets.load_dataset(str(folder), *subset, cache_dir=str(folder.parent / "cache"))


def names(folder):
    return [name for name in folder_check.files_in(folder) if name not in (".flakemill.json", "README.md")]


def test_splits_come_from_file_names_and_shards_are_joined_in_order(result):
    fm.write_records(result / "shards/0/train.jsonl.gz", ROWS[:2])
    fm.write_records(result / "shards/1/train.jsonl.gz", [ROWS[2] | {"note": "late"}])
    fm.write_records(result / "shards/2/train.jsonl.gz", [])
    fm.write_records(result / "shards/0/validation.parquet", ROWS[3:4])
    fm.write_records(result / "shards/0/rejected.jsonl", [ROWS[4] | {"note": "bad"}])
    fm.write_records(result / "shards/0/test.jsonl", [])
    (result / "metrics.json").write_text('{"accuracy": 1}')
    (result / "README.md").write_text("the step's own")
    out = exported(result)
    assert {
        split: (rows["id"], rows["note"]) for split, rows in ((s, d.to_dict()) for s, d in load(out).items())
    } == {
        "train": ([row["id"] for row in ROWS[:3]], [None, None, "late"]),
        "validation": ([ROWS[3]["id"]], [None]),
        "rejected": ([ROWS[4]["id"]], ["bad"]),
    }
    assert names(out)[-2:] == ["metrics.json", "original/README.md"]


def test_unrelated_tables_become_subsets(result):
    fm.write_records(result / "mills.jsonl", ROWS[:2])
    fm.write_records(result / "rivers.jsonl", ROWS[2:])
    (result / "counts.csv").write_text("word,count\nrow,5\n")
    out = exported(result)
    assert load(out)["train"].to_list() == ROWS
    assert load(out, "counts")["train"].to_list() == [{"word": "row", "count": "5"}]


def test_columns_in_folder_names_are_kept(result):
    pq.write_to_dataset(
        pa.table({"text": ["a", "b"], "lang": ["en", "fr"]}),
        result,
        ["lang"],
        basename_template="part-{i}.parquet",
    )
    assert load(exported(result))["train"].to_dict() == {"text": ["a", "b"], "lang": ["en", "fr"]}


@pytest.mark.parametrize(
    ("feature", "value", "is_in_card"),
    [
        (datasets.ClassLabel(names=["no", "yes", "1", "null"]), 1, True),
        (datasets.List(datasets.ClassLabel(names=["O", "B"])), [0, 1], True),
        (
            datasets.List({"role": datasets.Value("string"), "w": datasets.Value("float32")}),
            [{"role": "a", "w": 1}],
            True,
        ),
        (datasets.List(datasets.List(datasets.Value("uint64"))), [[2**62]], True),
        ({"a": {"b": datasets.Value("timestamp[ns, tz=UTC]")}}, {"a": {"b": 0}}, True),
        (datasets.Translation(["en"]), {"en": "x"}, False),
        (datasets.Array2D((1, 2), "int8"), [[1, 2]], False),
    ],
)
def test_features_survive(result, feature, value, is_in_card):
    original = datasets.Dataset.from_dict({"x": [value]}, datasets.Features({"x": feature}))
    original.to_parquet(result / "train.parquet")
    out = exported(result)
    loaded = load(out)["train"]
    assert (loaded.features, loaded.to_list()) == (original.features, original.to_list())
    assert ("features" in DatasetCard.load(out / "README.md").data.dataset_info[0]) == is_in_card


@pytest.mark.parametrize("other", ["text", 0.5])
def test_types_that_disagree_are_an_error_and_the_earlier_export_stays(result, other):
    fm.write_records(result / "train.jsonl", [{"id": 2**60 + 1}])
    before = names(exported(result))
    (result / ".flakemill.json").unlink()
    fm.write_records(result / "test.jsonl", [{"id": other}])
    with pytest.raises(fm.FlakemillError, match=r"train\.jsonl"):
        exported(result)
    assert names(result.parent / "out") == before


def test_label_names_that_disagree_are_an_error(result):
    for split, labels in {"train": ["no", "yes"], "test": ["yes", "no"]}.items():
        features = datasets.Features({"label": datasets.ClassLabel(names=labels)})
        datasets.Dataset.from_dict({"label": [0]}, features).to_parquet(result / f"{split}.parquet")
    with pytest.raises(fm.FlakemillError, match="label"):
        exported(result)


def test_a_large_split_is_divided_and_an_earlier_export_is_replaced(result, monkeypatch):
    rows = [{"text": f"{number:0100}"} for number in range(30_000)]
    fm.write_records(result / "all.jsonl", rows)
    assert names(exported(result)) == ["data/train-00000-of-00001.parquet"]
    monkeypatch.setattr(subsets, "FILE_BYTES", 1_000_000)
    out, again = exported(result), exported(result, name="again")
    assert names(out) == [f"data/train-0000{number}-of-00004.parquet" for number in range(4)]
    assert load(out)["train"].to_list() == rows
    assert (out / ".flakemill.json").read_bytes() == (again / ".flakemill.json").read_bytes()


def test_a_corpus_from_the_first_release_needs_no_pickle(tmp_path):
    result = shutil.copytree(CHECKOUT / "tests/fixtures/result-v1", tmp_path / "result")
    data, tok = fm.load(result / "corpus.pkl")
    out = exported(result)
    assert names(out) == ["data/train-00000-of-00001.parquet", "tokenizer.json", "tokenizer_config.json"]
    assert [list(row.values()) for row in load(out)["train"]] == [
        [part.tolist() for part in row] for row in data
    ]
    assert tokenizers.Tokenizer.from_file(str(out / "tokenizer.json")).encode("a dog").ids == tok.encode(
        "a dog"
    )


@pytest.mark.parametrize(
    ("bundle", "splits"),
    [(lambda a, b: {"train": a, "test": b}, ["train", "test"]), (lambda a, b: (a, b), ["part_0", "part_1"])],
)
def test_two_datasets_in_one_pickle_stay_apart(result, bundle, splits):
    cube = np.arange(24, dtype=np.float32).reshape(4, 2, 3)
    (result / "corpus.pkl").write_bytes(
        pickle.dumps(bundle(fm.TensorDataset(cube[:3]), fm.TensorDataset(cube[3:])))
    )
    (result / "other.pkl").write_bytes(pickle.dumps({"any": "thing"}))
    out = exported(result)
    assert {split: rows.to_dict()["column_0"] for split, rows in load(out).items()} == {
        splits[0]: cube[:3].tolist(),
        splits[1]: cube[3:].tolist(),
    }
    assert [name for name in names(out) if name.endswith(".pkl")] == ["other.pkl"]


def test_token_files_go_as_they_are_with_their_tokenizer(result, tmp_path):
    tok = fm.BPETokenizer()
    tok.train([["some words, some words"]], vocab_size=270)
    tok.save(tmp_path / "input")
    with fm.TokenWriter(result / "shards/0/tokens", tok) as writer:
        writer.add(["some words"] * 8)
    out = exported(result, [tmp_path / "input"])
    assert (out / "shards/0/tokens.bin").read_bytes() == (result / "shards/0/tokens.bin").read_bytes()
    assert fm.Tokenizer(out).fingerprint == tok.fingerprint
    assert len(fm.MemoryMappedTextDataset(out, seq_len=2)) == len(
        fm.MemoryMappedTextDataset(result, seq_len=2)
    )
    assert load(out)["train"][0]["rows"] == 8


def test_a_damaged_result_is_not_exported(result):
    fm.write_records(result / "train.jsonl", ROWS)
    exported(result)
    fm.write_records(result / "train.jsonl", ROWS[::-1])
    with pytest.raises(fm.FlakemillError, match=r"train\.jsonl is damaged"):
        exported(result)


NASTY = (
    "<script>x</script> [a](b) ![i](j) **b** _u_ `c` | $m$ &amp; http://a.b\n---\nlicense: x\n# h\n```"
    "\n\n1. one\n\n- two\n\n> three \\"
)


def test_text_stays_text_in_the_card(result):
    fm.write_records(result / "train.jsonl", [{NASTY: 1}])
    cleaning = [{"operation": "keep", "in": 1200, "out": 1, "dropped": {NASTY: 1199}}]
    about = {"license": NASTY, "description": NASTY}
    out = exported(result, about=about, cleaning=cleaning, commands=NASTY, env={"A": NASTY})
    card = DatasetCard.load(out / "README.md")
    assert (card.data.license, card.data.license_name[:16]) == ("other", "script-x-script-")
    assert load(out)["train"].column_names == [NASTY]
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(card.text)
    inline = [child for token in tokens for child in token.children or []]
    assert {token.type.split("_")[0] for token in tokens} == {
        *("heading", "paragraph", "inline", "fence", "table", "thead", "tbody", "tr", "th", "td")
    }
    assert {child.content for child in inline if child.type != "text"} == {
        "flakemill verify FOLDER",
        ".flakemill.json",
    }
    assert f"1,199 {' '.join(NASTY.split())}" in [child.content for child in inline]
    fences = [token.content for token in tokens if token.type == "fence"]
    assert json.loads(fences[0])["url"] == "https://example.com/a```"
    assert fences[1].endswith(f"{NASTY}\n")
    assert fences[2].startswith(f"git checkout {'c' * 40}\nflakemill build demo --toolchain locked\n")


@pytest.mark.parametrize(("rows", "category"), [(999, "n<1K"), (1000, "1K<n<10K"), (10_000, "10K<n<100K")])
def test_the_metadata_uses_the_hubs_words(result, rows, category):
    pq.write_table(pa.table({"x": range(rows)}), result / "a.parquet")
    data = DatasetCard.load(exported(result, about={"license": "CC BY-SA 4.0"}) / "README.md").data
    assert (data.license, data.size_categories) == ("cc-by-sa-4.0", [category])


def test_pickled_tokens_keep_their_masks(result):
    (result / "chats.pkl").write_bytes(pickle.dumps(fm.TokenArray.from_lists([[5, 6]], masks=[[0, 1]])))
    assert load(exported(result))["train"].to_list() == [{"input_ids": [5, 6], "loss_mask": [0, 1]}]


def test_maps_become_lists_that_datasets_opens(result):
    tags = pa.map_(pa.string(), pa.int8())
    columns = {"tags": pa.array([[("a", 1)], None], tags)}
    columns["deep"] = pa.array([[{"tags": [("b", 2)]}], []], pa.list_(pa.struct({"tags": tags})))
    pq.write_table(pa.table(columns), result / "train.parquet")
    assert load(exported(result))["train"].to_list() == [
        {"tags": [{"key": "a", "value": 1}], "deep": [{"tags": [{"key": "b", "value": 2}]}]},
        {"tags": None, "deep": []},
    ]


def test_complex_numbers_stay_in_their_pickle(result):
    (result / "waves.pkl").write_bytes(pickle.dumps(fm.TensorDataset(np.ones(2, np.complex64))))
    assert "waves.pkl" in names(exported(result))


@pytest.mark.parametrize(
    ("files", "is_reported"),
    [
        (["train.jsonl", "train.parquet"], True),
        (["corpus.jsonl", "holdout.jsonl"], True),
        (["de/train.jsonl", "en/train.jsonl"], True),
        (["part-1.jsonl", "part-10.jsonl"], False),
        (["lang=de/a.jsonl", "lang=en/a.jsonl"], False),
        (["shards/a/books.jsonl", "shards/b/web.jsonl"], False),
    ],
)
def test_unlike_files_in_one_split_are_reported(result, capsys, files, is_reported):
    for name in files:
        fm.write_records(result / name, ROWS)
    exported(result)
    assert ("were joined" in capsys.readouterr().err) == is_reported

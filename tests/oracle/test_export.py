"""Exports, as `datasets` and a Markdown parser read them."""

import io
import json
import pickle
import shutil
import tarfile
import uuid
from decimal import Decimal

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tokenizers
from huggingface_hub import DatasetCard
from markdown_it import MarkdownIt
from PIL import Image

import flakemill as fm
from flakemill.host.handover import subsets
from flakemill.host.handover.export import export
from flakemill.host.handover.origin import ExportOrigin
from flakemill.host.inspection.inspected import InspectedResult
from flakemill.results import integrity
from flakemill.results.history import for_sharing
from flakemill.results.result import Result
from support.project import CHECKOUT
from support.results import make_result

ROWS = [{"id": 2**60 + number, "text": f"row {number}"} for number in range(5)]


@pytest.fixture
def result(tmp_path):
    (tmp_path / "result").mkdir()
    return tmp_path / "result"


def exported(result, inputs=(), name="out", about=None, join=False, **fields):
    if not (result / ".flakemill.json").exists():
        make_result(result, **{"name": "datasets.demo"} | fields)
    sources = {"raw": {"pin": {"form": "url", "url": "https://example.com/a```"}, **(about or {})}}
    opened = InspectedResult(result, inputs)
    origin = ExportOrigin(for_sharing(opened.manifest), about or {}, sources, "locked", "c" * 40, False, [])
    export(opened, origin, result.parent / name, join=join)
    assert not any(integrity.check(result.parent / name))
    return result.parent / name


def load(folder, *subset):
    return datasets.load_dataset(str(folder), *subset, cache_dir=str(folder.parent / "cache"))


def names(folder):
    return [name for name in integrity.files_in(folder) if name not in (".flakemill.json", "README.md")]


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
    fm.write_records(result / "mills.jsonl", ROWS)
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
    ("feature", "value"),
    [
        (datasets.ClassLabel(names=["no", "yes", "1", "null"]), 1),
        (datasets.List(datasets.ClassLabel(names=["O", "B"])), [0, 1]),
        (
            datasets.List({"role": datasets.Value("string"), "w": datasets.Value("float32")}),
            [{"role": "a", "w": 1}],
        ),
        (datasets.List(datasets.List(datasets.Value("uint64"))), [[2**62]]),
        ({"a": {"b": datasets.Value("timestamp[ns, tz=UTC]")}}, {"a": {"b": 0}}),
        (datasets.Translation(["en"]), {"en": "x"}),
        (datasets.Array2D((1, 2), "int8"), [[1, 2]]),
    ],
)
def test_features_survive(result, feature, value):
    original = datasets.Dataset.from_dict({"x": [value]}, datasets.Features({"x": feature}))
    original.to_parquet(result / "train.parquet")
    out = exported(result)
    loaded = load(out)["train"]
    assert (loaded.features, loaded.to_list()) == (original.features, original.to_list())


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


def test_the_card_has_the_hubs_word_for_a_licence_and_exposes_lost_rows(result):
    fm.write_records(result / "a.jsonl", ROWS)
    out = exported(result, about={"license": "CC BY-SA 4.0"})
    assert DatasetCard.load(out / "README.md").data.license == "cc-by-sa-4.0"
    fm.write_records(out / names(out)[0], ROWS[1:])
    with pytest.raises(datasets.exceptions.NonMatchingSplitsSizesError):
        load(out)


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


def test_other_types_that_datasets_refuses_keep_their_values(result):
    key = uuid.UUID(int=7)
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(4).reshape(1, 2, 2))
    columns = {"key": pa.array([key.bytes], pa.uuid()), "tensor": tensors}
    columns["view"] = pa.array([[1, 2]], pa.list_view(pa.int8()))
    columns["price"] = pa.array(
        [{"net": [Decimal("1.50")]}], pa.struct({"net": pa.list_(pa.decimal32(5, 2))})
    )
    pq.write_table(pa.table(columns), result / "train.parquet")
    assert load(exported(result))["train"].to_list() == [
        {"key": str(key), "tensor": [[0, 1], [2, 3]], "view": [1, 2], "price": {"net": [Decimal("1.50")]}}
    ]


@pytest.mark.parametrize(
    ("files", "splits"),
    [
        (["clean.jsonl", "rejected.jsonl"], {"clean": 1, "rejected": 1}),
        (["train.jsonl", "train_rejected.jsonl"], {"train": 1, "rejected_train": 1}),
        (["de/train.jsonl", "en/train.jsonl"], {"de_train": 1, "en_train": 1}),
        (["part-1.jsonl", "part-10.jsonl"], {"train": 2}),
        (["lang=de/a.jsonl", "lang=en/a.jsonl"], {"train": 2}),
        (["shards/a/books.jsonl", "shards/b/web.jsonl"], {"train": 2}),
    ],
)
def test_unlike_files_are_joined_only_on_request(result, files, splits):
    for name in files:
        fm.write_records(result / name, [{"text": name}])
    assert {table.split: table.rows for table in Result(exported(result)).tables} == splits
    assert [record["text"] for record in Result(exported(result, join=True)).records("train")] == files


def test_data_in_two_formats_is_not_exported_twice(result):
    for name in "train.jsonl", "train.parquet":
        fm.write_records(result / name, ROWS)
    with pytest.raises(fm.FlakemillError, match=r"train\.jsonl.*train\.parquet"):
        exported(result)


def test_no_row_is_lost(result):
    (result / "train.txt").write_text("First page.\r\n\nSecond page.")
    (result / "validation.json").write_text('[{"text": "alone"}]')
    (result / "test-metrics.json").write_text('{"text": 1}')
    out = exported(result)
    assert {split: list(rows["text"]) for split, rows in load(out).items()} == {
        "train": ["First page.", "", "Second page."],
        "validation": ["alone"],
    }
    assert "test-metrics.json" in names(out)


@pytest.mark.parametrize("save", [lambda rows: rows, lambda rows: datasets.DatasetDict(train=rows)])
def test_what_save_to_disk_left_behind_stays_behind(result, save):
    save(datasets.Dataset.from_list([*ROWS, {"id": 0, "text": "erased"}])).save_to_disk(result, num_proc=None)
    (old,) = result.rglob("*.arrow")
    shutil.copy(old, old.with_name(f"cache-{'0' * 16}.arrow"))
    old.rename(old.with_name("data-00001-of-00002.arrow"))
    save(datasets.Dataset.from_list(ROWS)).save_to_disk(result)
    (result / ".gitignore").write_text("*.parquet")
    out = exported(result)
    assert load(out)["train"].to_list() == ROWS
    assert [name for name in names(out) if not name.endswith(".json")] == [
        "data/train-00000-of-00001.parquet"
    ]


def test_a_delta_table_is_exported_without_its_deleted_rows(result):
    deltalake = pytest.importorskip("deltalake")
    deltalake.write_deltalake(result, pa.Table.from_pylist([*ROWS, {"id": 0, "text": "erased"}]))
    deltalake.DeltaTable(result).delete("id = 0")
    out = exported(result)
    assert (names(out), list(Result(out).records())) == (["data/train-00000-of-00001.parquet"], ROWS)


def test_files_that_others_add_are_not_loaded(result):
    fm.write_records(result / "train.jsonl", ROWS)
    out = exported(result)
    fm.write_records(out / "data/train-00000-of-00002.parquet", ROWS)
    assert list(datasets.load_dataset(str(out), split="train", streaming=True)) == ROWS


def test_the_configurations_of_a_card_stay_apart(result):
    configs = [
        {"config_name": name, "data_files": f"{name}/*", "default": name == "en"} for name in ("de", "en")
    ]
    (result / "README.md").write_text(f"---\n{json.dumps({'configs': configs})}\n---\n")
    for name in "de", "en":
        fm.write_records(result / name / "train.jsonl", [{"text": name}])
    out = exported(result)
    assert [load(out, *name)["train"][0]["text"] for name in ([], ["de"])] == ["en", "de"]
    assert [list(Result(out).records(config=name)) for name in (None, "de")] == [
        [{"text": "en"}],
        [{"text": "de"}],
    ]


def test_subsets_whose_names_are_spelt_alike_keep_their_own_rows(result):
    subsets = ["a.b", "a_b", "中文", "日本"]
    configs = [{"config_name": name, "data_files": f"{at}/*"} for at, name in enumerate(subsets)]
    (result / "README.md").write_text(f"---\n{json.dumps({'configs': configs})}\n---\n")
    for at, name in enumerate(subsets):
        fm.write_records(result / f"{at}/train.jsonl", [{"text": name}])
    out = exported(result)
    assert [load(out, name)["train"][0]["text"] for name in subsets] == subsets


def test_a_card_names_variables_and_a_missing_sandbox(result):
    fm.write_records(result / "train.jsonl", ROWS)
    out = exported(result, commands="true", env={"SALT": "pepper"}, sandboxed=False)
    card = (out / "README.md").read_text()
    assert ("It sets SALT" in card, "without the sandbox" in card) == (True, True)
    assert "pepper" not in card + (out / ".flakemill.json").read_text()


def test_webdataset_shards_load_with_all_their_splits(result):
    Image.new("RGB", (3, 2)).save(picture := io.BytesIO(), "PNG")
    for name, keys in {"train-0": "ab", "train-1": "c", "test-0": "d"}.items():
        with tarfile.open(result / f"{name}.tar", "w") as tar:
            for key in keys:
                for suffix, content in ("png", picture.getvalue()), ("txt", key.encode()):
                    info = tarfile.TarInfo(f"{key}.{suffix}")
                    info.size = len(content)
                    tar.addfile(info, io.BytesIO(content))
    out = exported(result)
    assert {split: [(row["txt"], row["png"].size) for row in rows] for split, rows in load(out).items()} == {
        "train": [(key, (3, 2)) for key in "abc"],
        "test": [("d", (3, 2))],
    }
    assert [record["__key__"] for record in Result(out).records("train")] == list("abc")

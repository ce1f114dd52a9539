"""The flake's `dedup`, and the `web` recipe."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from flakemill import TokenArray, Tokenizer, near_dedup, read_records, write_records
from support.project import CHECKOUT
from support.prose import page


def lines(*texts):
    return "".join(json.dumps({"body": text}) + "\n" for text in texts)


def test_dedup_across_files_equals_one_process_and_explains_itself(project, nonce):
    # The ids of the shards sort in the other order than their files do.
    project.write("data/a/z.jsonl", lines(page(0), page(1), nonce))
    project.write("data/a-b.jsonl", lines(page(2), f"{page(1)} {nonce}"))
    table = pa.table({"body": [page(0), nonce * 2], "n": pa.array([1, 2], pa.uint8())})
    pq.write_table(table.slice(0, 0), project.write("data/b.parquet", b""))
    project.write("data/logo.png", b"not records")
    project.declare('datasets.unique = { src = ./data; dedup.key = "body"; };')
    result = project.build("unique")
    expected = near_dedup(read_records(project.folder / "data"), "body")
    assert sorted(it["body"] for it in read_records(result)) == sorted(it["body"] for it in expected)

    (drop,) = json.loads(project.flakemill("dropped", "unique", "--json").stdout)["records"]
    assert (drop["reason"], drop["file"], drop["line"]) == ("near duplicate", "a-b.jsonl", 2)
    assert (drop["other"]["line"], drop["other"]["record"]) == (2, {"body": page(1)})

    pq.write_table(table, project.write("data/c.parquet", b""))
    log = project.flakemill("build", "unique").stderr
    assert [line.split()[-1][:9] for line in log.splitlines() if "signatures of" in line] == ["c_parquet"]
    (file,) = (project.folder / "result").glob("shards/*/c.parquet")
    assert pq.read_table(file) == table.slice(1)

    project.declare('datasets.unique = { src = ./data; dedup = { key = "body"; threshold = 1; }; };')
    assert 'dedup.threshold went from "0.8" to "1"' in project.flakemill("why", "unique").stdout


def test_exact_dedup_of_a_source_without_shards_is_reproduced(project, nonce):
    project.write("data/train.jsonl", lines(nonce, nonce.upper() + "!", nonce))
    project.declare("""
        datasets.copy = { src = ./data; prepare = { commands = "cp $dataset/* ."; drop = [ "." ]; }; };
        datasets.unique = { src.from = "copy"; dedup = { key = "body"; threshold = 1; }; };
    """)
    done = project.flakemill("verify", "unique")
    assert "with its 1 shard, was built again" in done.stdout
    assert done.stderr.count("signatures of shard") == 2
    kept = read_records(project.build("unique"), split="train")
    assert [record["body"] for record in kept] == [nonce, nonce.upper() + "!"]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("dedup = { };", "no `src`"),
        ("src = ./data; dedup.maxCopies = 2;", 'dedup.maxCopies: does not go with `unit = "document"`'),
        ('src = ./data; top.by = "score";', "top.share: is missing"),
        ('src = ./data; shuffle = { }; group.key = "a";', "both `group` and `shuffle`"),
        ('src.from = [ "a" "a" ];', "names `a` twice"),
        ("src = ./data; dedup.threshold = 80;", "dedup.threshold: must be a number above 0"),
        ("src = ./data; dedup.threshold = 0.99999999;", "six decimals"),
        ('src = ./data; dedup = { }; prepare = { commands = ""; drop = [ "." ]; };', "both `dedup` and"),
    ],
)
def test_a_mistake_in_the_option_is_named(project, body, message):
    project.write("data/a.jsonl", lines("a"))
    project.declare(f"datasets.unique = {{ {body} }};")
    assert message in project.nix("eval", ".#datasets.unique.drvPath", ok=False).stderr


def test_the_web_recipe_goes_from_pages_to_tokens(checkout, tmp_path):
    pages = {it["id"]: it["text"] for it in read_records(CHECKOUT / "datasets/web/data")}
    quoted = "every flat map of the world has to distort something"
    write_records(tmp_path / "snli/test.parquet", [{"premise": quoted, "hypothesis": "Good bread."}])
    options = "--toolchain", "locked", "--src", f"snli-test={tmp_path / 'snli'}"
    checkout.flakemill("build", "web", "web-tokenizer", *options)
    tok = Tokenizer(checkout.folder / "result-web-tokenizer")

    def texts(part):
        indexes = sorted((checkout.folder / "result-web").glob(f"shards/*/{part}.idx"))
        return [tok.decode(row[:-1]) for index in indexes for row in TokenArray.open(index)]

    bees = pages["bees"].replace("swarms@example.org", "[EMAIL]").replace("(202) 555-0143", "[PHONE]")
    train = [pages["weirs"], pages["bread-print"], bees, pages["tides"], pages["chains"], pages["compost"]]
    assert (texts("train"), texts("validation")) == (train, [pages["bells"]])
    funnel = checkout.flakemill("show", "web", *options).stdout
    for reason in "other language", "min_words", "near duplicate", "contaminated", "validation":
        assert reason in funnel

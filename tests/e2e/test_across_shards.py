"""`shuffle`, `group`, `top`, repeated lines and a list in `src.from`, built by Nix."""

import json
import re

from flakemill import read_records, write_records
from support.project import git, manifest_of

COPY = """prepare = {
  shards = "files"; commands = "cat $(find -L $dataset -name '*.jsonl') > o.jsonl"; drop = [ "o.jsonl" ];
};"""


def test_a_list_keeps_order_and_splits_and_a_longer_one_runs_only_new_shards(project, nonce):
    for name in "z/train", "z/test", "a/train-0", "a/train-1", "m/train":
        project.write(f"{name}.jsonl", json.dumps({"id": name, "text": nonce}) + "\n")
    declaration = f"""datasets = {{
      z.src = ./z;
      a = {{ src = ./a; {COPY} }};
      m = {{ src = ./m; prepare = {{ commands = "cp $dataset/* ."; drop = [ "." ]; }}; }};
      each = {{ src.from = [ LIST ]; {COPY} }};
      all.src.from = [ LIST ];
      unique = {{ src.from = "all"; dedup.threshold = 1; }};
    }};"""
    project.declare(declaration.replace("LIST", '"z" "a"'))
    project.build("each")
    project.declare(declaration.replace("LIST", '"z" "m" "a"'))
    log = project.flakemill("build", "each", "all").stderr
    assert re.findall(r"building datasets\.each, shard (\S+)", log) == ["m"]
    for result in project.folder / "result-each", project.folder / "result-all":
        ids = {split: [it["id"] for it in read_records(result, split=split)] for split in ("train", "test")}
        assert ids == {"train": ["z/train", "m/train", "a/train-0", "a/train-1"], "test": ["z/test"]}
        assert all(file.is_symlink() for file in result.glob("shards/*/*.jsonl"))
        assert manifest_of(result)["uses"] == ["a", "m", "z"]
    assert "from z, m, a" in project.flakemill("list").stdout

    project.build("unique")
    drops = json.loads(project.flakemill("dropped", "unique", "--json").stdout)["records"]
    assert [drop["other"]["record"]["id"] for drop in drops] == ["z/test"] * 4


def test_one_task_for_a_small_source_gives_the_bytes_of_many_for_a_large_one(project, nonce, tmp_path):
    for file in range(3):
        pages = [{"n": n % 7, "text": f"Log in\nPage {(n + file) % 9} {nonce}"} for n in range(20)]
        write_records(tmp_path / f"data/{file}.parquet", pages)
    operations = {
        "shuffled": "shuffle = { };",
        "best": 'top = { by = "n"; share = 0.5; };',
        "lines": 'dedup.unit = "line";',
    }
    small = project.flakemill("pin", tmp_path / "data").stdout
    assert f"size = {sum(it.stat().st_size for it in tmp_path.glob('data/*'))};" in small

    def built(src):
        project.declare("".join(f"datasets.{name} = {{ {src} {it} }};" for name, it in operations.items()))
        log = project.flakemill("build", *operations).stderr
        results = [project.folder / f"result-{name}" for name in operations]
        files = {file: file.read_bytes() for it in results for file in it.rglob("*") if file.is_file()}
        return log, files

    log, files = built(small)
    assert re.findall(r"building datasets\.\w+, (.*)", log) == ["all shards"] * 3
    log, same = built(re.sub(r"size = \d+", f"size = {10**12}", small))
    assert "datasets.shuffled, records, part 3 of 3" in log
    assert files == same
    assert len(files) >= 3 * 4

    project.declare(f'datasets.bad = {{ {small} top = {{ by = "text"; share = 0.5; }}; }};')
    error = project.flakemill("build", "bad", ok=False).stderr
    assert re.search(r"datasets\.bad\.top: shard \d_parquet\S+ \d\.parquet, row 1: the field 'text'", error)
    assert "Traceback" not in error


def test_a_chain_of_all_operations_explains_itself(project, nonce, tmp_path):
    def page(n):
        text = "Log in" if n == 11 else f"Log in\nPage {n} {nonce}"
        return {"id": n, "site": f"site {n % 3}", "score": n % 5, "text": text}

    write_records(project.folder / "data/train.parquet", map(page, range(8)))
    write_records(project.folder / "data/test.parquet", map(page, range(8, 12)))
    git(project.folder, "add", "data")
    project.declare("""datasets = {
      grouped = { src = ./data; group = { key = "site"; shards = 1; }; };
      lines = { src.from = "grouped"; dedup.unit = "line"; };
      best = { src.from = "lines"; top = { by = "score"; share = 0.5; }; };
      shuffled = { src.from = "best"; shuffle.shards = 9; };
    };""")
    result = project.build("shuffled")
    assert sorted(it["id"] for it in read_records(result, split="train")) == [2, 3, 4, 7]
    assert list(read_records(result, split="test")) == [page(9) | {"text": f"Page 9 {nonce}"}]
    assert len(manifest_of(result)["shards"]) == 9

    assert "Log in" in project.flakemill("show", "shuffled").stdout
    drops = json.loads(project.flakemill("dropped", "lines", "--json").stdout)["records"]
    assert [(drop["reason"], drop["record"]) for drop in drops] == [("no lines left", page(11))]
    assert "not in the top by score" in project.flakemill("dropped", "best").stdout
    project.flakemill("export", "shuffled", tmp_path / "export")
    assert not [
        it for it in (tmp_path / "export").rglob("*") if it.is_file() and b"Log in" in it.read_bytes()
    ]
    assert "gave the same bytes" in project.flakemill("verify", "shuffled").stdout
    project.flakemill("freeze", "shuffled")
    assert list(read_records(project.build("shuffled"), split="all")) == list(
        read_records(result, split="all")
    )

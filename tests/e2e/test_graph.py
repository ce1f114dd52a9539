"""Datasets made from datasets, shards and trainings."""

import json

import pytest

from flakemill import read_records
from support.project import manifest_of

CHAIN = """
datasets.upper = {
  src = ./data;
  prepare = {
    shards = "files"; commands = ''cat "$dataset"/* | grep -v bad | tr a-z A-Z > rows.jsonl'';
    drop = [ "." ];
  };
};
datasets.twice = {
  src.from = "upper";
  prepare = { shards = "files"; commands = ''cat "$dataset"/*.jsonl{,} > rows.jsonl''; drop = [ "." ]; };
};
"""


def built_shards(log):
    return sorted(
        line.split()[-1].partition("_")[0]
        for line in log.splitlines()
        if "building " in line and ", shard" in line
    )


def test_one_file_rebuilds_one_shard_down_a_chain(project, nonce):
    project.write("data/b.jsonl", f'"b{nonce.replace("bad", "")}"\n')
    project.write("data/c é.jsonl", f'"c{nonce.replace("bad", "")}"\n"c"\n')
    project.write("data/README.md", "not data\n")
    project.declare(CHAIN)
    first = project.flakemill("build", "twice", "--max-jobs", "2")
    assert built_shards(first.stderr) == ["b", "b", "c", "c"]
    assert "datasets.twice: 2/2 shards done" in first.stderr

    # A new first file moves every other one's position. It fails at first, as all its lines are dropped.
    project.write("data/a.jsonl", "bad\n")
    failed = project.flakemill("build", "twice", ok=False).stderr
    assert built_shards(failed) == ["a"]
    assert "(shard a_jsonl-" in failed
    assert "shards done" not in failed
    project.write("data/a.jsonl", f'"a{nonce.replace("bad", "")}"\n')
    assert "data/a.jsonl was added" in project.flakemill("why", "twice").stdout
    assert built_shards(project.flakemill("build", "twice").stderr) == ["a", "a"]

    result = project.folder / "result"
    manifest = manifest_of(result)
    assert manifest["counts"] == {"rows": 8}
    assert manifest["upstream"]["upper"]["counts"] == {"rows": 4}
    upper = manifest_of(project.path_of("datasets.upper"))
    for key in ("flakemill", "commands", "env", "scripts", "cleaning"):
        assert manifest["upstream"]["upper"][key] == upper[key]
    assert project.flakemill("--version").stdout == f"flakemill {manifest['flakemill']}\n"
    assert sorted(manifest["files"]) == [f"shards/{shard}/rows.jsonl" for shard in manifest["shards"]]
    assert all(
        (result / name).is_symlink() and not (result / name).parent.is_symlink() for name in manifest["files"]
    )

    project.flakemill("build", "twice", "--out", "copy")
    assert not any(path.is_symlink() for path in (project.folder / "copy").rglob("*"))
    project.flakemill("build", "twice", "--out", "copy")
    (project.folder / "copy/mine.txt").write_text("keep me")
    assert "would be lost" in project.flakemill("build", "twice", "--out", "copy", ok=False).stderr


def test_a_local_source_is_recorded_by_the_hash_that_nix_gives_it(project, nonce):
    project.write("data/a.txt", f"{nonce}\n")
    project.write("data/sub/b.txt", "b\n")
    step = (
        """commands = ''cd "$dataset"; find . ! -type d -o -perm -200 > "$OLDPWD/seen"''; drop = [ "." ];"""
    )
    project.declare(
        f"""datasets.raw.src = ./data;
        datasets.whole = {{ src = ./data; prepare = {{ {step} }}; }};
        datasets.split = {{ src = ./data; prepare = {{ {step} shards = "files"; }}; }};
        datasets.next = {{ src.from = "raw"; prepare = {{ {step} }}; }};"""
    )
    folder, a, b = project.nix("hash", "path", "data", "data/a.txt", "data/sub/b.txt").stdout.split()
    assert manifest_of(project.nix_build("datasets.whole"))["source"] == {"form": "local", "hash": folder}
    assert manifest_of(project.nix_build("datasets.next"))["upstream"]["raw"]["source"]["hash"] == folder
    split = project.nix_build("datasets.split")
    assert manifest_of(split)["source"]["files"] == {"a.txt": a, "sub/b.txt": b}
    assert [path.read_text() for path in sorted(split.glob("shards/*/seen"))] == [
        "./a.txt\n",
        "./sub/b.txt\n",
    ]

    (project.folder / "data/a.txt").rename(project.folder / "blob")
    (project.folder / "data/a.txt").symlink_to("../blob")
    assert manifest_of(project.build("whole", "--src", "data"))["source"]["hash"] == folder


def test_numbered_shards_and_a_step_that_reads_them_all(project):
    project.write("rows.txt", "1\n2\n3\n4\n5\n")
    project.declare(
        """
        datasets.parts = {
          src = ./rows.txt;
          prepare = {
            shards = 2; commands = ''sed -n "$((shard + 1))~$shards"p $dataset/* > part'';
            drop = [ "part" ];
          };
        };
        datasets.raw.src = ./rows.txt;
        datasets.all.prepare = {
          copyDatasets = [ "parts" "raw" ];
          commands = "test -L inputs/parts; cat inputs/parts/shards/*/part inputs/raw/* | tr -d '\\n' > all";
          drop = [ "." ];
        };"""
    )
    result = project.nix_build("datasets.all")
    assert (result / "all").read_text() == "1352412345"
    manifest = manifest_of(result)
    assert (list(manifest["files"]), manifest["uses"]) == (["all"], ["parts", "raw"])
    assert manifest["upstream"]["parts"]["source"]["hash"] == manifest["upstream"]["raw"]["source"]["hash"]


def test_shards_keep_the_order_and_the_split_of_their_files(project):
    stem = "data/" + "long-" * 15
    names = [f"{stem}/{n}" for n in range(4)] + [f"{stem}-more", "data/unused"]
    for number, name in enumerate(names):
        project.write(f"{name}.jsonl", f'{{"n": {number}}}\n')
    project.write(
        "data/README.md",
        "---\nconfigs:\n- config_name: default\n  data_files:\n"
        "  - {split: train, path: ['long*/*', 'long*more*']}\n  - {split: test, path: 'unused*'}\n---\n",
    )
    project.declare(
        """datasets.first = {
          src = ./data;
          prepare = { shards = "files"; drop = [ "." ];
            commands = "cat $(find -L $dataset -type f) > o.jsonl"; };
        };"""
    )
    result = project.build("first")
    for split, numbers in {"train": [0, 1, 2, 3, 4], "test": [5]}.items():
        assert [record["n"] for record in read_records(result, split=split)] == numbers


def test_each_configuration_is_built_on_its_own(project):
    project.write("rows.txt", "corpus\n")
    declaration = """
        datasets.corpus.src = ./rows.txt;
        trainings.model = {
          copyDatasets = [ "corpus" ]; commands = "cat config.json inputs/corpus/* > seen"; drop = [ "seen" ];
          configurations = { small.layers = 2; large = { layers = LAYERS; note = "it's é"; }; };
        };"""
    project.declare(declaration.replace("LAYERS", "8"))
    both = project.nix_build("trainings.model")
    assert json.loads((both / "large/config.json").read_text()) == {"layers": 8, "note": "it's é"}
    assert (both / "small/seen").read_text() == '{\n  "layers": 2\n}\ncorpus\n'
    small = project.nix_build("trainings.model.small")
    project.declare(declaration.replace("LAYERS", "9"))
    assert project.build("trainings.model.small") == small
    assert project.path_of("trainings.model") != both


@pytest.mark.current_nix
def test_a_step_has_a_shell(project):
    project.write("data/a.txt", "source\n")
    project.declare(
        """
        datasets.raw.src = ./data;
        datasets.demo = {
          src = ./data;
          prepare = {
            GPU = "cuda"; copyDatasets = [ "raw" ]; env.name = "it's $HOME";
            commands = "false"; drop = [ "." ];
          };
        };"""
    )
    script = project.nix("print-dev-env", ".#datasets.demo").stdout
    project.write("env.sh", script + '\ncat "$dataset/a.txt" inputs/raw/a.txt; echo "$name $TZ"')
    assert project.run("bash", "env.sh").stdout == "source\nsource\nit's $HOME UTC\n"


def test_a_thousand_shards_evaluate(project):
    files = " ".join(f'"part-{number}.jsonl" = "{number:064x}";' for number in range(1000))
    project.declare(
        f"""datasets.big = {{
          src = {{ dataset = "a/b"; rev = "{"c" * 40}"; files = {{ {files} }}; }};
          prepare = {{ shards = "files"; commands = "true"; drop = [ "." ]; }};
        }};"""
    )
    assert json.loads(project.flakemill("why", "big", "--json").stdout)[0]["shards"] == {
        "total": 1000,
        "unbuilt": 1000,
    }


STEP = 'commands = "true"; drop = [ "x" ];'
MISTAKES = {
    "cycle": (
        f'datasets.a.src.from = "b"; datasets.b.prepare = {{ {STEP} copyDatasets = [ "a" ]; }};',
        "datasets.a: depends on itself (a -> b -> a)",
    ),
    "unknown": (
        f"""datasets.a.prepare = {{ {STEP} copyDatasets = [ "snil" ]; }};
        datasets.snli.prepare = {{ {STEP} }};""",
        "datasets.a.prepare.copyDatasets: there is no dataset `snil`. Did you mean `snli`?",
    ),
    "whole": (
        f"""datasets.a.src = {{ dataset = "a/b"; hash = ""; }};
        datasets.a.prepare = {{ {STEP} shards = "files"; }};""",
        'datasets.a.prepare.shards: is "files", but this source cannot be split by file',
    ),
    "numbered twice": (
        f"""datasets.a = {{ src.from = "b"; prepare = {{ {STEP} shards = 2; }}; }};
        datasets.b.prepare = {{ {STEP} shards = 2; }};""",
        "datasets.a.prepare.shards: is 2, but `src.from` is in shards already",
    ),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_in_the_graph_is_named(project, name):
    declaration, message = MISTAKES[name]
    project.declare(declaration)
    assert message in project.nix("build", ".#datasets.a", ok=False).stderr


@pytest.mark.current_nix
def test_a_long_chain_is_evaluated_without_deep_recursion(project):
    project.declare(
        """datasets = builtins.listToAttrs (builtins.genList (n: {
          name = "d${toString n}";
          value = {
            src = if n == 0 then null else { from = "d${toString (n - 1)}"; };
            prepare = { commands = ""; drop = [ "." ]; };
          };
        }) 300);"""
    )
    # With this stack, 300 datasets are as deep as 19,000 with Nix's own.
    done = project.run("bash", "-c", "ulimit -s 1024; nix eval --raw .#datasets.d299.outPath")
    assert done.stdout.endswith("-d299")


def test_a_path_alone_replaces_the_datasets_own_source_and_a_note_names_the_chains_start(project):
    for name in ("data/a.txt", "words/a.txt", "other/a.txt"):
        project.write(name, name)
    project.write("notes.txt", "which no step reads", track=False)
    step = 'commands = "cat $dataset/a.txt > a.txt"; drop = [ "a.txt" ];'
    project.declare(
        f"""datasets.words.src = ./words;
        datasets.raw.src = ./data;
        datasets.first = {{ src.from = "raw"; prepare = {{ copyDatasets = [ "words" ]; {step} }}; }};
        datasets.last = {{ src.from = "first"; prepare = {{ {step} }}; }};
        datasets.both.src.from = [ "last" "words" ];"""
    )
    done = project.flakemill("build", "last", "--src", "other")
    assert "the result of first, which last reads" in done.stderr and "write --src raw=PATH." in done.stderr
    assert (project.folder / "result/a.txt").read_text() == "other/a.txt"
    assert manifest_of(project.folder / "result")["upstream"] == {}
    assert "takes the place" not in project.flakemill("build", "last", "--src", "raw=other").stderr
    said = project.flakemill("build", "both", "--no-link", "--src", "other").stderr
    assert "--src words=PATH or --src raw=PATH" in said
    # A result lies in the store, as the flake does, and is no folder of the flake for all that.
    assert (project.build("last", "--src", "result") / "a.txt").read_text() == "other/a.txt"

"""`src = { location; files; }` on real Nix: a folder outside Git, a bucket, and mirrors."""

import hashlib
import json
import re
import shutil

import pytest

from flakemill.host.project import flake
from support.bucket import SECRET, bucket_server
from support.hub import Hub
from support.project import git, manifest_of

COPY = """prepare = { commands = ''cat "$dataset"/*.jsonl > o.jsonl''; drop = [ "o.jsonl" ]; %s };"""
BY_FILE = COPY % 'shards = "files";'


@pytest.fixture(autouse=True)
def own_folders(project, tmp_path):
    project.env = {"XDG_CACHE_HOME": str(tmp_path / "cache"), "XDG_CONFIG_HOME": str(tmp_path / "config")}


@pytest.fixture
def data(tmp_path, nonce):
    folder = tmp_path / "my 'data'"
    folder.mkdir()
    for name in "abc":
        (folder / f"{name}.jsonl").write_text(row(nonce + name))
    return folder


def row(text):
    return json.dumps({"text": text}) + "\n"


def shards_built(log):
    return sorted(re.findall(r"(?m)^building datasets\.(\w+), shard", log))


def test_forty_files_from_a_bucket_and_then_one_more(project, nonce, monkeypatch, tmp_path):
    with bucket_server(monkeypatch, tmp_path) as bucket:
        keys = [f"crawl/{number:02}.jsonl" for number in range(40)]
        for key in keys:
            bucket.put(key, row(nonce + key))
        bucket.put("crawl/", "")
        bucket.put("crawl-old/other.jsonl", row("beside it"))
        block = project.flakemill("pin", "s3://corpus/crawl/").stdout
        assert bucket.downloads() == keys
        assert re.fullmatch(
            r'src = {\s+location = "s3://corpus/crawl";\s+files = \./\S+\.json;\s+size = \d+;\s+};\n', block
        )
        project.declare(
            f'datasets.one = {{ {block} {BY_FILE} }}; datasets.two = {{ src.from = "one"; {BY_FILE} }};'
        )
        first = project.flakemill("build", "two", "-j", "2")
        assert shards_built(first.stderr) == ["one"] * 40 + ["two"] * 40
        assert bucket.downloads() == keys

        bucket.put("crawl/20a.jsonl", row(nonce))
        assert project.flakemill("build", "two").stdout == first.stdout
        assert [line for line in bucket.requests if "PUT" not in line] == []
        assert project.flakemill("pin", "s3://corpus/crawl").stdout.startswith(block.partition("size")[0])
        assert bucket.downloads() == ["crawl/20a.jsonl"]
        assert "20a.jsonl was added" in project.flakemill("why", "two").stdout
        second = project.flakemill("build", "two")
        assert shards_built(second.stderr) == ["one", "two"]
        assert bucket.downloads() == ["crawl/20a.jsonl"]

        assert "corpus/none does not exist" in project.flakemill("pin", "s3://corpus/none", ok=False).stderr
    assert manifest_of(project.folder / "result")["counts"]["rows"] == 41
    kept = first.stderr + project.nix("show-derivation", "--recursive", ".#datasets.two").stdout
    assert SECRET not in kept
    assert "s3://" not in kept.removeprefix(first.stderr)


def test_a_folder_needs_no_flag_and_plain_nix_works_once_it_is_fetched(project, data):
    project.declare(f"datasets.demo = {{ {project.flakemill('pin', data).stdout} {COPY % ''} }};")
    assert "flakemill build demo" in project.nix("build", "-L", ".#datasets.demo", ok=False).stderr
    result = project.build("demo")
    assert (result / "o.jsonl").read_text() == "".join(file.read_text() for file in sorted(data.iterdir()))
    assert str(data) in project.flakemill("list").stdout

    shutil.rmtree(data)
    assert project.nix_build("datasets.demo") == result
    assert "3 files" in project.flakemill("show", "demo").stdout
    assert "same bytes" in project.flakemill("verify", "demo").stdout
    listing = project.nix("develop", ".#datasets.demo", "-c", "bash", "-c", 'ls "$dataset"')
    assert listing.stdout.split() == ["a.jsonl", "b.jsonl", "c.jsonl"]


def test_changed_and_missing_files_are_named_and_a_mirror_keeps_the_path(project, data, tmp_path):
    block = project.flakemill("pin", data).stdout
    project.declare(f"datasets.demo = {{ {block} {BY_FILE} }};")
    path, mirror = project.path_of("datasets.demo"), shutil.copytree(data, tmp_path / "mirror")
    (data / "a.jsonl").write_text(row("other"))
    (data / "b.jsonl").unlink()
    message = project.flakemill("build", "demo", ok=False).stderr
    assert "  a.jsonl has changed\n  b.jsonl is missing\n" in message
    assert f"flakemill pin '{tmp_path}/my " in message
    assert (
        "(demo)"
        in project.flakemill("build", "demo", "--mirror", "dem=x", ok=False, env={"COLUMNS": "300"}).stderr
    )

    assert (
        "gone does not exist" in project.flakemill("build", "demo", "--mirror", "demo=gone", ok=False).stderr
    )
    done = project.flakemill("build", "demo", "--mirror", f"demo={mirror}")
    assert f"Fetching 2 files from {mirror}" in done.stderr
    project.declare(f"datasets.demo = {{ {block.replace(str(data), 's3://moved/away')} {BY_FILE} }};")
    assert str(path) == done.stdout.strip() == str(project.path_of("datasets.demo"))


def test_a_file_whose_shard_is_in_a_cache_is_not_fetched(project, data, tmp_path):
    project.declare(f"datasets.demo = {{ {project.flakemill('pin', data).stdout} {BY_FILE} }};")
    result = project.build("demo", "--no-link")
    shards = project.run("nix-store", "--query", "--references", result).stdout.split()
    cache = f"file://{tmp_path}/binary-cache"
    project.nix("copy", "--to", cache, *shards[:2])
    files = [
        each["storePath"] for each in flake.plan(project.folder, ["demo"]).nodes["datasets.demo"].downloads
    ]
    shutil.rmtree(tmp_path / "cache")  # and with it the roots
    users = project.run("nix-store", "--query", "--referrers-closure", *shards, *files).stdout.split()
    project.run("nix-store", "--delete", *users)

    config = {"NIX_CONFIG": f"{project.run('printenv', 'NIX_CONFIG').stdout}substituters = {cache}?trusted=1"}
    assert "Fetching 1 file from" in project.flakemill("build", "demo", env=config).stderr
    assert manifest_of(result)["counts"]["rows"] == 3


def test_the_configuration_names_mirrors_for_every_kind_of_source(project, data, tmp_path):
    digest = hashlib.sha256((data / "a.jsonl").read_bytes()).hexdigest()
    tree = project.nix("hash", "path", data).stdout.strip()
    (tmp_path / "config/flakemill").mkdir(parents=True)
    with Hub() as hub:
        project.env["HF_ENDPOINT"] = hub.url
        (tmp_path / "config/flakemill/config.toml").write_text(
            f'[mirrors]\n"{tmp_path}/gone/" = "{tmp_path}"\n"hf://datasets/o/n" = "{data}"\nweb = "{data}"\n'
        )
        project.declare(f"""datasets = {{
          folder.src = {{ location = "{tmp_path}/gone/{data.name}"; files."a.jsonl" = "{digest}"; }};
          files.src = {{ dataset = "o/n"; rev = "v1"; files."a.jsonl" = "{digest}"; }};
          tree.src = {{ dataset = "o/n"; hash = "{tree}"; }};
          web.src = {{ url = "{hub.url}/a.jsonl"; hash = "{digest}"; }};
        }};""")
        project.flakemill("build", "folder", "files", "tree", "web")
        assert hub.requests == []
    for name in ("folder", "files", "tree", "web"):
        assert (project.folder / f"result-{name}/a.jsonl").read_bytes() == (data / "a.jsonl").read_bytes()


@pytest.mark.parametrize(
    ("src", "words"),
    [
        ("/mnt/crawl", "`flakemill pin /mnt/crawl`"),
        ('"/mnt/crawl"', "flakemill pin"),
        ('{ url = "file:///mnt/crawl"; hash = ""; }', "flakemill pin LOCATION"),
        ('{ location = /mnt/crawl; files.a = ""; }', "must be in quotes"),
        ('{ location = "crawl"; files.a = ""; }', "absolute folder"),
        ('{ location = "/mnt/crawl"; }', "flakemill pin LOCATION"),
        ('{ location = "s3://me:ses" + "ame@b/p"; files.a = ""; }', "holds credentials"),
    ],
)
@pytest.mark.current_nix
def test_other_ways_to_name_outside_data_lead_to_pin(project, src, words):
    project.declare(f"datasets.demo.src = {src};")
    message = project.flakemill("why", "demo", ok=False).stderr
    assert words in message
    assert "sesame" not in message


def test_a_step_that_loses_every_row_unawares_fails(project, nonce):
    project.write("data/a.jsonl", row(nonce))
    lose = """src = ./data; prepare = { commands = ": > o.jsonl"; drop = [ "o.jsonl" ]; %s };"""
    project.declare(f"""datasets = {{
      lost = {{ {lose % ""} }};
      sharded = {{ {lose % "shards = 2;"} }};
      allowed = {{ {lose % "allowEmpty = true;"} }};
      whole = {{ src = ./data; {COPY % ""} }};
    }};""")
    project.flakemill("build", "allowed", "whole")
    for name in "lost", "sharded":
        assert (
            f"datasets.{name}.prepare: the result has no rows"
            in project.flakemill("build", name, ok=False).stderr
        )


def test_a_flake_that_holds_much_data_is_told_of_pin(project):
    project.declare("datasets.demo.src = ./flake.nix;")
    assert "warning" not in project.flakemill("why", "demo").stderr
    with project.write("data/big", "").open("wb") as file:
        file.truncate(26_000_000)
    git(project.folder, "add", "data")
    assert "(26 MB in data)" in project.flakemill("why", "demo").stderr


@pytest.mark.current_nix
def test_a_long_list_is_evaluated_once_and_again_after_any_change(project, data, tmp_path):
    for number in range(300):
        (data / f"{number}.txt").touch()
    project.env["NIX_REMOTE"] = str(tmp_path / "store")
    project.declare(f"datasets.demo = {{ {project.flakemill('pin', data).stdout} {COPY % ''} }};")

    def planned():
        return json.loads(project.flakemill("why", "demo", "--json").stdout)[0]["path"]

    project.nix("flake", "lock")  # a flake that changes while it is evaluated is not kept
    first = planned()
    [kept] = (tmp_path / "cache/flakemill/plans").iterdir()
    written = kept.stat().st_mtime_ns
    assert (planned(), kept.stat().st_mtime_ns) == (first, written)

    [derivation] = (tmp_path / "store/nix/store").glob("*-demo.drv")
    project.run("nix-store", "--delete", f"/nix/store/{derivation.name}")
    assert (planned(), derivation.exists()) == (first, True)

    (data / "0.txt").write_text("changed")
    assert "0 added, 1 changed, 0 removed" in project.flakemill("pin", data).stderr
    assert first != planned() == str(project.path_of("datasets.demo"))

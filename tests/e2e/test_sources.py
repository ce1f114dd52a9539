"""Hub and URL sources on real Nix, fetched by their derivations and by the host."""

import gzip
import hashlib
import json
import re
import socket

import pytest

from flakemill.host.project import flake
from support.hub import Hub

GPT2_COMMIT = "607a30d783dfa663caf39e06633721c8d4cfcd7e"
ROUTES = ["nix", "host"]


@pytest.fixture
def hub(project, tmp_path):
    with Hub() as hub:
        project.env = {
            "HF_ENDPOINT": hub.url,
            "HF_TOKEN": "",
            "HF_HOME": str(tmp_path / "huggingface"),
            "XDG_CACHE_HOME": str(tmp_path / "cache"),
        }
        yield hub


@pytest.fixture
def files(nonce):
    return {"README.md": nonce.encode(), 'data/it\'s "é" ${x}.parquet': nonce.encode() * 9999}


def build(project, route, src=None, **options):
    if src:
        project.declare(f"datasets.demo = {{ {src} }};")
    if route == "nix":
        return project.nix("build", "-L", ".#datasets.demo", **options)
    return project.flakemill("build", "demo", **options)


def built(project):
    result = project.folder / "result"
    return {p.relative_to(result).as_posix(): p.read_bytes() for p in result.rglob("*") if p.is_file()}


def corrected(log):
    """The block in an error, without the prefix that Nix gives each line of a log."""
    return re.search(r"(?ms)^src = \{$.*?^\};$", re.sub(r"(?m)^source\S*> ", "", log))[0]


def by_file(commit, files):
    names = {json.dumps(path, ensure_ascii=False).replace("${", r"\${"): data for path, data in files.items()}
    hashes = " ".join(f'{name} = "{hashlib.sha256(data).hexdigest()}";' for name, data in names.items())
    return f'src = {{ dataset = "o/n"; rev = "{commit}"; files = {{ {hashes} }}; }};'


@pytest.mark.parametrize("route", ROUTES)
def test_an_empty_hash_leads_to_a_block_that_builds_and_a_new_revision_is_noticed(project, hub, files, route):
    first = hub.publish("o/n", files)
    block = corrected(build(project, route, 'src = { dataset = "o/n"; hash = ""; };', ok=False).stderr)
    assert first in block
    hub.cuts = [5]
    build(project, route, block)
    assert built(project) == files

    second = hub.publish("o/n", files | {"README.md": b"changed"})
    log = build(project, route, block.replace(first, second), ok=False).stderr
    assert f"datasets.demo.src: hash mismatch for o/n at commit {second}" in log
    assert "Traceback" not in log


@pytest.mark.parametrize("route", ROUTES)
def test_files_survive_a_new_revision_only_if_it_still_has_them(project, hub, files, route):
    build(project, route, by_file(hub.publish("o/n", files), files))
    assert built(project) == files
    assert not (project.folder / "result" / "data").is_symlink()

    hub.requests.clear()
    build(project, route, by_file(hub.publish("o/n", files | {"new": b""}), files))
    assert set(hub.downloads()) == {"README.md"}  # the listing has no SHA-256 for a small file

    changed = hub.publish("o/n", {path: data + b"!" for path, data in files.items()})
    log = build(project, route, by_file(changed, files), ok=False).stderr
    assert f"hash mismatch for o/n at commit {changed}" in log
    size = sum(len(data) + 1 for data in files.values())
    pinned = project.flakemill("pin", "hf://datasets/o/n", "--files").stdout.strip()
    assert pinned == corrected(log).removesuffix("};") + f"  size = {size};\n}};"


@pytest.mark.parametrize("route", ROUTES)
def test_a_url_is_pinned_once_for_both_the_file_and_its_content(project, hub, nonce, route):
    packed = gzip.compress(nonce.encode())
    url = hub.serve("my é😀.txt.gz", packed) + "?download=1"
    block = project.flakemill("pin", url, "--unpack").stdout
    build(project, route, block)
    assert built(project) == {"my é😀.txt": nonce.encode()}
    hub.requests.clear()
    build(project, route, block.replace("true", "false"))
    assert built(project) == {"my é😀.txt.gz": packed}
    assert hub.requests == []


@pytest.mark.parametrize("route", ROUTES)
def test_an_unreachable_hub_points_to_a_local_copy(project, hub, files, route):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        project.env["HF_ENDPOINT"] = f"http://127.0.0.1:{closed.getsockname()[1]}"
        log = build(project, route, by_file("0" * 40, files), ok=False).stderr
    assert "error: datasets.demo.src: cannot reach" in log
    assert "flakemill build NAME --src [DATASET=]PATH" in log
    assert "Traceback" not in log


def test_a_token_reaches_the_fetch_and_nothing_that_is_kept(project, hub, files):
    hub.publish("o/n", files, access="gated")
    token = {"HF_TOKEN": hub.token}
    block = project.flakemill("pin", "hf://datasets/o/n", env=token).stdout
    assert "environment of the Nix daemon" in build(project, "nix", block, ok=False).stderr
    kept = build(project, "nix", env=token).stderr
    kept += project.nix("show-derivation", ".#datasets.demo", env=token).stdout
    kept += project.nix("log", ".#datasets.demo").stdout
    assert built(project) == files
    assert hub.token not in kept


def test_pin_and_build_download_once_and_editing_a_script_never_again(project, hub, files, tmp_path):
    hub.publish("o/n", files, ref="refs/convert/parquet", access="private")
    project.env["HF_TOKEN"] = hub.token
    block = project.flakemill("pin", "hf://datasets/o/n@refs/convert/parquet").stdout
    for command in ("cp", "cp -L"):
        step = (
            f"""prepare = {{ commands = ''{command} "$dataset/README.md" .''; drop = [ "README.md" ]; }};"""
        )
        build(project, "host", block + step)
        assert sorted(hub.downloads()) == sorted(files)
    assert not list((tmp_path / "cache" / "flakemill" / "sources").glob("*/"))
    [download] = flake.plan(project.folder, ["demo"]).nodes["datasets.demo"].downloads
    assert (
        str(tmp_path / "cache")
        in project.run("nix-store", "--query", "--roots", download["storePath"]).stdout
    )


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["o/n"], "hf://datasets/OWNER/NAME"),
        ([".", "--unpack"], "not for a folder"),
        (["hf://o/n", "--unpack"], "not for a repository"),
        (["http://me:sesame@127.0.0.1/a"], "credentials"),
    ],
)
def test_pin_refuses_wrong_usage(project, hub, arguments, words):
    done = project.flakemill("pin", *arguments, ok=False, env={"COLUMNS": "300"})
    assert (done.returncode, done.stdout) == (2, "")
    assert words in done.stderr
    assert "sesame" not in done.stderr


def test_the_real_gpt2_repository(project, tmp_path, nonce):
    project.env = {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    # The second glob gives the source a name that no earlier run has put in the store.
    globs = ["--include", "*config.json", "--include", f"[c{nonce}]onfig.json"]
    pinned = project.flakemill("pin", f"hf://openai-community/gpt2@{GPT2_COMMIT}", *globs, ok=None)
    if "cannot reach" in pinned.stderr:
        pytest.skip(f"needs the Hub: {pinned.stderr.strip()}")
    assert GPT2_COMMIT in pinned.stdout, pinned.stderr
    build(project, "host", pinned.stdout)
    assert json.loads(built(project)["config.json"])["vocab_size"] == 50257


@pytest.mark.parametrize(
    ("within", "rev", "include"),
    [
        ("@main/data/x[1].parquet", "main", ["data/x[[]1].parquet"]),
        ("/data", "main", ["data/"]),
        ("@dev%2Fv2/*.md", "dev/v2", ["*.md"]),
        ("@dev/v2", "dev/v2", None),
    ],
)
def test_pin_reads_a_path_after_the_revision(project, hub, within, rev, include):
    files = {"data/x[1].parquet": b"1", "README.md": b"2"}
    commits = {
        "main": hub.publish("o/n", files),
        "dev/v2": hub.publish("o/n", files | {"v": b""}, ref="dev/v2"),
    }
    src = json.loads(project.flakemill("pin", f"hf://datasets/o/n{within}", "--json").stdout)
    assert (src["rev"], src.get("include")) == (commits[rev], include)


def test_the_converted_branch_is_pinned_by_name_and_a_partial_split_only_if_named(project, hub):
    hub.publish("o/n", {"en/partial-train/0000.parquet": b"1"}, ref="refs/convert/parquet")
    pin = "pin", "hf://datasets/o/n@refs/convert/parquet/en", "--files"
    assert "only the first 5 GB" in project.flakemill(*pin, ok=False).stderr
    assert 'rev = "refs/convert/parquet";' in project.flakemill(*pin, "--include", "*partial*").stdout


def test_a_web_page_is_pinned_only_where_it_may_be_the_data(project, hub):
    page = b"\n<!-- x --><!DOCTYPE html><html></html>"
    for url in hub.serve("a.csv", page), hub.serve("uc", page) + "?export=download":
        assert "gave a web page" in project.flakemill("pin", url, ok=False).stderr
    assert "warning" not in project.flakemill("pin", hub.serve("a.html", page)).stderr

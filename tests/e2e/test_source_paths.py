"""What changes a source's store path, and what does not. These use prepare/sources/default.nix directly."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from flakemill.builder.narhash import nar_hash
from flakemill.fetch import src_blocks
from flakemill.host import nix
from flakemill.host.builds.this_machine import fetch_missing
from flakemill.host.project.source_rules import holds_secret
from support.hub import Hub
from support.project import CHECKOUT, manifest_of

PRELUDE = f"""
  environment = import (/. + "{CHECKOUT}/prepare/toolchains/environment.nix") {{
    system = builtins.currentSystem;
    toolchain = "locked";
  }};
  source = src: import (/. + "{CHECKOUT}/prepare/sources/default.nix") {{ inherit environment; }} {{
    owner = "datasets.demo";
    inherit src;
  }};
  local = path: source {{ form = "local"; path = /. + path; }};
  hash = "{"a" * 64}";
  repository = {{ repoType = "dataset"; repo = "o/n"; rev = "1"; }};
  hub = changes: source (repository // {{ form = "hub"; include = null; inherit hash; }} // changes);
  files = changes: source (repository // {{ form = "files"; files.a = hash; }} // changes);
  url = url: source {{ form = "url"; unpack = false; inherit url hash; }};
  part = source: {{ inherit (source.parts.a) pin; folder = "${{source.parts.a.folder}}"; }};
"""


def evaluate(expression):
    return json.loads(
        nix.run("nix", "eval", "--impure", "--json", "--expr", f"let {PRELUDE} in {expression}")
    )


def build(expression):
    command = nix.command(
        "nix", "build", "--impure", "--no-link", "--json", "--expr", f"let {PRELUDE} in {expression}"
    )
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return Path(json.loads(done.stdout)[0]["outputs"]["out"])


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def read(folder):
    return {p.relative_to(folder).as_posix(): p.read_text() for p in Path(folder).rglob("*") if p.is_file()}


def test_nar_hash_is_nixs(tmp_path):
    write(
        tmp_path,
        {"a": "", "a-b": "8 bytes.", "B/é": "x" * 3_000_001, "a.b/\udcff": "1", "a.b/😀": "", "run": "#"},
    )
    (tmp_path / "run").chmod(0o700)
    (tmp_path / "empty").mkdir()
    (tmp_path / "link").symlink_to("./B//")
    paths = [tmp_path, tmp_path / "run", tmp_path / "a-b", tmp_path / "link"]
    assert [nar_hash(path) for path in paths] == nix.run("nix", "hash", "path", *map(str, paths)).split()


def test_whatever_selects_the_data_changes_the_path_even_with_the_same_hash():
    paths = evaluate("""map (source: (builtins.head source.downloads).storePath) [
      (hub { }) (hub { repo = "p/n"; }) (hub { repoType = "model"; }) (hub { rev = "2"; })
      (hub { include = [ "a" ]; }) (hub { include = [ "b" ]; })
      (files { }) (files { repo = "p/n"; }) (files { rev = "2"; }) (files { files.b = hash; })
      (url "https://example.org/1/a") (url "https://example.org/2/a") (url "https://example.org/1/a?v=2")
    ]""")
    assert len(set(paths)) == 13


def test_a_part_depends_on_its_own_file_alone(tmp_path):
    write(tmp_path, {"1/a": "a", "2/a": "a", "2/b": "b", "3/a": "changed"})
    one, same, other, local_one, local_same, local_other = evaluate(f"""map part [
      (files {{ }}) (files {{ rev = "2"; files = {{ a = hash; b = hash; }}; }}) (files {{ repo = "p/n"; }})
      (local "{tmp_path}/1") (local "{tmp_path}/2") (local "{tmp_path}/3")
    ]""")
    assert one == same != other
    assert local_one == local_same != local_other


def test_a_local_source_depends_on_its_content_alone(tmp_path):
    files = {'d/it\'s "é".txt': "1", "b.drv": "2"}
    write(tmp_path / "one", files)
    write(tmp_path / "é 2", files | {".git/HEAD": "", "d/.cache/x": "", "hollow/.DS_Store": ""})
    write(tmp_path / "three", files | {"b.drv": "3"})
    one, two, three, file, same_file = evaluate(f"""map (name: (local ("{tmp_path}/" + name)).folder)
      [ "one" "é 2" "three" "one/b.drv" "é 2/b.drv" ]""")
    assert one == two != three
    assert file == same_file
    assert (read(one), read(file)) == (files, {"b.drv": "2"})


def test_links_in_a_local_source_are_read_through(tmp_path):
    write(tmp_path, {"blobs/1": "one", "more/é b.drv": "two", "snapshot/c": "three"})
    (tmp_path / "snapshot" / "a.csv").symlink_to("../blobs/1")
    (tmp_path / "snapshot" / "d").symlink_to("../more")
    files = {"a.csv": "one", "c": "three", "d/é b.drv": "two"}
    folder = build(f'(local "{tmp_path}/snapshot").folder')
    assert read(folder) == files
    assert nar_hash(folder, follow_links=True) == nar_hash(write(tmp_path / "plain", files))


def test_local_sources_in_a_flake(project):
    files = {"d/it's é.txt": "1", "b": "2"}
    for name, text in files.items():
        project.write(f"data/{name}", text)
    project.write("top.csv", "3")
    project.write("linked/c", "4")
    (project.folder / "linked" / "a.csv").symlink_to("../top.csv")
    project.declare("datasets = { folder.src = ./data; file.src = ./top.csv; linked.src = ./linked; };")
    project.commit()
    assert read(project.nix_build("datasets.folder")) == files
    assert read(project.nix_build("datasets.file")) == {"top.csv": "3"}
    assert read(project.nix_build("datasets.linked")) == {"a.csv": "3", "c": "4"}


def test_an_empty_local_source_is_an_error(tmp_path):
    with pytest.raises(nix.NixError, match=r"datasets\.demo\.src: the folder .* holds no files"):
        evaluate(f'(local "{tmp_path}").folder')


def test_more_files_than_an_environment_variable_holds_are_gathered(tmp_path):
    files = {f"{'d' * 200}/{number}": "same" for number in range(600)}
    (write(tmp_path, files) / "link").symlink_to(tmp_path / next(iter(files)))
    assert read(build(f'(local "{tmp_path}").folder')) == files | {"link": "same"}


def test_urls_with_credentials_are_refused_by_nix_and_by_pin_alike():
    names = [
        "x=1&X-Amz-Signature",
        "oauth2_token",
        "s3_secret",
        "auth.token",
        "a[password]",
        "API%5FKEY",
        "sig",
    ]
    secret = ["me:pw@example.org/a", "t@example.org", "example.org/#access_token=s"]
    secret += [f"example.org/a?{name}=s" for name in names]
    plain = [
        "example.org/a@b",
        "example.org/a?mail=a@b",
        "example.org/token=1?tokens=2&design=3",
        "example.org",
    ]
    urls = [f"https://{url}" for url in secret + plain]
    accepted = evaluate(f"map (u: (builtins.tryEval (url u).folder.drvPath).success) {src_blocks._nix(urls)}")
    assert accepted == [not holds_secret(url) for url in urls] == [False] * len(secret) + [True] * 4
    with pytest.raises(nix.NixError, match="holds credentials") as caught:
        evaluate('(url ("https://me:ses" + "ame@example.org/a")).folder')
    assert "sesame" not in str(caught.value)


@pytest.mark.parametrize("on_host", [True, False])
@pytest.mark.current_nix
def test_data_that_spells_a_store_path_of_the_fetch_is_only_data(tmp_path, nonce, monkeypatch, on_host):
    files = {"paths": f"{nonce} {evaluate('environment.core')}"}
    src = f'hub {{ rev = "main"; hash = "{nar_hash(write(tmp_path / "data", files))}"; }}'
    downloads, opaque = evaluate(f"with {src}; [ downloads folder.unsafeDiscardReferences.out ]")
    assert opaque
    with Hub() as hub:
        hub.publish("o/n", tmp_path / "data")
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("HF_TOKEN", hub.token)
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        if on_host:
            fetch_missing(downloads)
        folder = build(f"({src}).folder")
    assert read(folder) == files
    if on_host or nix.version() >= (2, 18):  # older Nix accepts the data, and records the reference
        assert nix.run("nix-store", "--query", "--references", str(folder)) == ""


def test_with_nothing_missing_no_fetcher_loads(tmp_path):
    paths = nix.add_fixed(sorted(write(tmp_path, {"a": "1", "b": "2", "c": "3"}).iterdir()), recursive=False)
    script = (
        "import json, sys; from flakemill.host.builds.this_machine import fetch_missing;"
        "fetch_missing(json.loads(sys.argv[1]));"
        "assert not {'huggingface_hub', 'fsspec', 'rich.progress', 'numpy'} & set(sys.modules)"
    )
    downloads = json.dumps([{"storePath": path} for path in paths])
    subprocess.run([sys.executable, "-c", script, downloads], check=True)


def test_one_link_does_not_make_a_store_path_of_every_file(tmp_path, nonce):
    write(tmp_path, {"a": nonce, "d/b": "2", "d/c": "3"})
    (tmp_path / "link").symlink_to("a")
    folder = build(f'(local "{tmp_path}").folder')
    assert read(folder) == {"a": nonce, "d/b": "2", "d/c": "3", "link": nonce}
    assert len(nix.run("nix-store", "--query", "--references", str(folder)).split()) == 2


def test_a_named_local_source_that_is_read_by_file_is_stored_once(project, tmp_path):
    size, store = 300_000, tmp_path / "store"
    data = write(tmp_path / "data", {f"{number}.txt": str(number) * size for number in range(4)})
    step = """commands = "cp $dataset/* o"; drop = [ "o" ];"""
    project.declare(f"""datasets = {{
      raw.src = ./flake.nix;
      alias.src.from = "raw";
      split = {{ src.from = "alias"; prepare = {{ {step} shards = "files"; }}; }};
      both = {{ src.from = "raw"; prepare = {{ {step} shards = "files"; copyDatasets = [ "raw" ]; }}; }};
    }};""")

    def copies_after_evaluating(name):
        project.flakemill("why", name, "--src", f"raw={data}", env={"NIX_REMOTE": str(store)})
        return sum(file.stat().st_size >= size for file in store.glob("nix/store/**/*[0-9].txt"))

    project.flakemill("why", "split", env={"NIX_REMOTE": str(store)})  # its own source is inside the flake
    assert copies_after_evaluating("split") == 4
    (data / "0.txt").write_text("x" * size)
    assert copies_after_evaluating("split") == 5
    assert copies_after_evaluating("both") == 9

    result = project.build("split", "--src", f"raw={data}")
    assert sorted(manifest_of(result)["source"]["files"]) == ["0.txt", "1.txt", "2.txt", "3.txt"]

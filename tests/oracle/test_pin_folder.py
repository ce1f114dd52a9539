"""Pinning a folder, and finding mirrors. Nothing here needs Nix."""

import hashlib
import os
import subprocess
import sys

import pytest

from flakemill.builder.narhash import sri
from flakemill.errors import FetchError, FormatError
from flakemill.host import configuration
from flakemill.host.sources import mirrors, pinning


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    folder = tmp_path / "da::ta [1]"
    for name in ("a.txt", "d/é*.txt", ".git/HEAD", "d/.DS_Store"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)
    return folder


def hash_of(text):
    return sri(hashlib.sha256(text.encode()).hexdigest())


def pin(location, *include):
    return pinning.pin_location(str(location), list(include) or None)


def test_links_are_followed_and_litter_is_left_out(data):
    (data / "link").symlink_to("d")
    files = {"a.txt": hash_of("a.txt"), "d/é*.txt": hash_of("d/é*.txt"), "link/é*.txt": hash_of("d/é*.txt")}
    size = sum((data / name).stat().st_size for name in files)
    assert pin(data) == pin(f"{data.as_uri()}/") == {"location": str(data), "files": files, "size": size}
    one = {"location": str(data), "files": {"a.txt": files["a.txt"]}, "size": len("a.txt")}
    assert pin(data / "a.txt") == pin(data, "a*") == one


def test_only_what_changed_is_read_again_even_if_its_size_and_time_were_put_back(data, capsys):
    pin(data)
    before = (data / "a.txt").stat()
    while (data / "a.txt").stat().st_ctime_ns == before.st_ctime_ns:  # until the kernel's clock ticks
        (data / "a.txt").write_text("b.txt")
        os.utime(data / "a.txt", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert pin(data)["files"]["a.txt"] == hash_of("b.txt")
    assert "Hashing 1 of 2 files" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda path: path.symlink_to("nowhere"), "odd: No such file"),
        (lambda path: path.symlink_to("."), "link to a folder that holds it"),
        (os.mkfifo, "odd: it is not a regular file"),
        (lambda path: path.with_name("\udcff").touch(), "cannot name"),
    ],
)
def test_nothing_is_left_out_in_silence(data, spoil, words):
    spoil(data / "odd")
    with pytest.raises(FetchError, match=words):
        pin(data)


def test_two_selections_of_one_folder_never_share_a_list(data, tmp_path):
    for number in range(30):
        (data / f"{number}.jsonl").touch()
    lists = [
        pinning.with_list_beside_flake(pin(data, *include), include, tmp_path)["files"]
        for include in ([], ["*.jsonl"], [])
    ]
    assert lists[0] == lists[2] != lists[1]


@pytest.mark.parametrize(
    ("package", "location", "words"), [("s3fs", "s3://b/p", "flakemill[s3]"), ("gcsfs", "gs://b/p", "gcsfs")]
)
def test_a_missing_driver_is_named(package, location, words):
    code = f"import sys; sys.modules['{package}'] = None; from flakemill.cli.main import main; main()"
    done = subprocess.run([sys.executable, "-c", code, "pin", location], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert words in done.stderr


@pytest.mark.parametrize(
    ("location", "mirror"),
    [
        ("s3://b/crawl/", "/near"),
        ("s3://b/crawl/2024", "/near/2024"),
        ("s3://b/crawler", "/far/crawler"),
        ("s3://bb", None),
    ],
)
def test_the_longest_whole_start_of_a_location_chooses_its_mirror(location, mirror):
    settings = {"s3://b": "/far/", "s3://b/crawl": "/near"}
    assert mirrors.mirror_of({"owner": "datasets.d", "location": location}, settings) == mirror


@pytest.mark.parametrize(
    "text", ["[mirror]\na = '/b'", "[mirrors]\na = 'b'", "[mirrors]\n/a = /b", "mirrors = 1"]
)
def test_a_wrong_configuration_is_named_with_an_example(data, text):
    configuration.file().parent.mkdir(parents=True)
    configuration.file().write_text(text)
    with pytest.raises(FormatError, match=r"(?s)config\.toml .*\[mirrors\]"):
        mirrors.configured()

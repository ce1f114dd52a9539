"""`restore` refuses an archive that is not as it was written, before it touches the store or the folder."""

import hashlib
import json
import tarfile

import pytest

from flakemill import FlakemillError
from flakemill.host.handover import archive
from flakemill.host.handover.restore import restore, unpack_checked
from support.archives import entries_of, repack
from support.project import CHECKOUT

FILE = CHECKOUT / "tests/fixtures/archive-v1.tar.zst"


def refusal(file, tmp_path):
    with pytest.raises(FlakemillError) as caught:
        restore(file, tmp_path / "deep/restored")
    assert [path.name for path in tmp_path.rglob("*") if path != file] == ["deep"]
    return str(caught.value)


def test_the_same_files_give_the_same_archive(tmp_path):
    for name in "ab":
        assert unpack_checked(FILE, tmp_path / name)["name"] == "datasets.greeting"
        with (tmp_path / f"{name}.zst").open("wb") as file:
            archive.pack(tmp_path / name, file)
        (tmp_path / name / "README.txt").touch()
    assert (tmp_path / "a.zst").read_bytes() == (tmp_path / "b.zst").read_bytes()
    assert {(entry.mtime, entry.uname) for entry, _ in entries_of(tmp_path / "a.zst").values()} == {(0, "")}


def test_every_cut_and_every_flipped_byte_is_refused(tmp_path):
    whole, file = FILE.read_bytes(), tmp_path / "damaged"
    for place in [*range(8, len(whole), 97), len(whole) - 1]:
        for content in (whole[:place], whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :]):
            file.write_bytes(content)
            assert "damaged" in refusal(file, tmp_path)


def test_any_altered_or_missing_entry_is_refused(tmp_path):
    entries = entries_of(FILE)
    for name, (entry, content) in entries.items():
        if entry.isfile():
            assert "altered" in refusal(
                repack(entries | {name: (entry, content + b" ")}, tmp_path / "a"), tmp_path
            )
            rest = {other: item for other, item in entries.items() if other != name}
            assert str(tmp_path / "a") in refusal(repack(rest, tmp_path / "a"), tmp_path)


@pytest.mark.parametrize(
    ("name", "link"), [("../../../out", ""), ("project/../../../../out", ""), ("project/link", "../../..")]
)
def test_an_entry_that_leads_outside_is_refused(tmp_path, name, link):
    entry = tarfile.TarInfo(name)
    entry.type, entry.linkname = tarfile.SYMTYPE if link else tarfile.REGTYPE, link
    assert "outside" in refusal(repack(entries_of(FILE) | {name: (entry, b"")}, tmp_path / "a"), tmp_path)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda top, index: (top / "project/link").symlink_to("../project/flake.nix"), "leads outside"),
        (lambda top, index: (top / "project/.git").mkdir(), "Git repository"),
        (lambda top, index: index.update(flake="../.."), "lies outside"),
        (lambda top, index: index.update(paths=["--no-check-sigs"]), "not a store path"),
        (lambda top, index: index.update(version=2), "Upgrade flakemill"),
    ],
)
def test_matching_hashes_do_not_excuse_these(tmp_path, tmp_path_factory, change, words):
    top = tmp_path_factory.mktemp("forged") / "top"
    index = unpack_checked(FILE, top)
    change(top, index)
    text = json.dumps(index | {"hashes": archive.hashes_in(top)}).encode()
    (top / "archive.json").write_bytes(text)
    (top / "archive.sha256").write_text(f"{hashlib.sha256(text).hexdigest()}  archive.json\n")
    with (tmp_path / "a").open("wb") as file:
        archive.pack(top, file)
    assert words in refusal(tmp_path / "a", tmp_path)


def test_a_failure_of_git_is_a_message_and_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr("flakemill.host.nix.installation.ensure_nix", lambda: None)
    monkeypatch.setattr("flakemill.host.nix.rebuild_inputs.copy_from_cache", lambda *_: None)
    monkeypatch.setattr("flakemill.host.nix.keep", lambda *_: None)
    monkeypatch.setenv("GIT_CONFIG_COUNT", "many")
    assert "`git init` failed" in refusal(FILE, tmp_path)

import bz2
import gzip
import io
import lzma
import random
import stat
import tarfile
import zipfile

import pyarrow
import pytest
import zstandard

from flakemill.errors import FormatError
from flakemill.fetch import unpack as unpacking

FILES = {"top/a.txt": b"one", "top/it's é/b.bin": random.Random(0).randbytes(40_000)}
COMPRESSORS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: pyarrow.compress(data, "zstd", asbytes=True),
}


def tar_of(entries):
    """An entry's value is its content, or its type and the target of its link."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name, value in entries.items():
            member, content = tarfile.TarInfo(name), value if isinstance(value, bytes) else b""
            member.size = len(content)
            if isinstance(value, tuple):
                member.type, member.linkname = value
            tar.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def zip_of(entries):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as zipped:
        for name, content in entries.items():
            zipped.writestr(name, content)
    return buffer.getvalue()


def zip_member(name, **fields):
    member = zipfile.ZipInfo(name)
    for field, value in fields.items():
        setattr(member, field, value)
    return member


def link(target):
    return (tarfile.SYMTYPE, target)


@pytest.fixture
def unpack(tmp_path):
    def unpack(content, name="download"):
        (tmp_path / "archive").write_bytes(content)
        out = tmp_path / "out"
        unpacking.unpack(tmp_path / "archive", name, out)
        return {p.relative_to(out).as_posix(): p.read_bytes() for p in out.rglob("*") if p.is_file()}

    return unpack


@pytest.mark.parametrize("compress", [bytes, *COMPRESSORS.values()], ids=["plain", *COMPRESSORS])
def test_a_tar_is_known_by_its_content(unpack, compress):
    assert unpack(compress(tar_of({".": (tarfile.DIRTYPE, ""), **FILES}))) == FILES


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_one_compressed_file_loses_its_suffix_and_keeps_every_stream(unpack, suffix):
    compress = COMPRESSORS[suffix]
    assert unpack(compress(b"one\n") + compress(b"two\n"), f"a.jsonl.{suffix}") == {"a.jsonl": b"one\ntwo\n"}


def test_a_zip_loses_only_finders_notes(unpack):
    assert unpack(zip_of({"top/": b"", **FILES, "__MACOSX/top/._a.txt": b"note"})) == FILES


def test_zip_names_from_windows_and_in_unmarked_utf8(unpack):
    archive = zip_of({zip_member("d\\XX.txt", create_system=0): b"1"}).replace(b"XX", "é".encode())
    assert unpack(archive) == {"d/é.txt": b"1"}


def test_links_inside_the_archive_are_kept(unpack):
    entries = {"d/soft": link("../a"), "a": b"1", "hard": (tarfile.LNKTYPE, "a")}
    assert unpack(tar_of(entries)) == dict.fromkeys(entries, b"1")


def test_a_file_that_tar_was_given_twice(unpack):
    twice = tar_of({"a": b"1"})[:1024] + tar_of({"a": (tarfile.LNKTYPE, "a")})
    assert unpack(twice) == {"a": b"1"}


def test_zstd_with_a_long_window(unpack):
    long = zstandard.ZstdCompressionParameters(window_log=31, write_content_size=False)
    packer = zstandard.ZstdCompressor(compression_params=long).compressobj()
    assert unpack(packer.compress(b"text") + packer.flush(), "a.zst") == {"a": b"text"}


def damaged_header():
    archive = bytearray(tar_of({"a": b"1", "b": b"2"}))
    archive[1024] ^= 1
    return bytes(archive)


BAD = {
    "parent in tar": (tar_of({"../beside": b"1"}), "outside"),
    "parent in zip": (zip_of({"../beside": b"1"}), "outside"),
    "link out": (tar_of({"a": link("../archive")}), "outside"),
    "link out in zip": (
        zip_of({zip_member("a", external_attr=stat.S_IFLNK << 16): "../archive"}),
        "outside",
    ),
    "link out by way of another": (tar_of({"d/up": link(".."), "a": link("d/up/..")}), "outside"),
    "link out by way of a later one": (tar_of({"a": link("d/up/x/../.."), "d/up": link("..")}), "outside"),
    "hard link to nothing": (tar_of({"a": b"1", "b": (tarfile.LNKTYPE, "c")}), "'c'"),
    "deflate64": (zip_of({"a": b"1"}).replace(b"\x14\0\0\0\x08\0", b"\x14\0\0\0\x09\0"), "Deflate64"),
    "file through a link": (tar_of({"a": link(".."), "a/beside": b"1"}), "outside"),
    "link through a link": (tar_of({"a": link(".."), "a/beside": link("x")}), "outside"),
    "hard link out": (tar_of({"a": (tarfile.LNKTYPE, "../archive")}), "outside"),
    "pipe": (tar_of({"a": (tarfile.FIFOTYPE, "")}), "special file"),
    "deep": (tar_of({"d/" * 300 + "a": b""}), "folders deep"),
    "empty": (zip_of({}), "no files"),
    "web page": (b"<html>", "not a zip"),
    "cut tar": (tar_of(FILES)[:20_000], "end of data"),
    "cut zip": (zip_of(FILES)[:-30], "not a zip"),
    "cut gzip": (gzip.compress(tar_of(FILES))[:-4], "ended before"),
    "cut zstd": (COMPRESSORS["zst"](FILES["top/it's é/b.bin"])[:-9], "incomplete zstd"),
    "damaged header": (damaged_header(), "damaged"),
}


def tidies_links(folder):
    entry = tarfile.TarInfo("a")
    entry.type, entry.linkname = link("d/x/..")
    return tarfile.data_filter(entry, str(folder)).linkname == "d"


@pytest.mark.parametrize("case", BAD)
def test_a_bad_archive_is_refused_and_leaves_nothing(unpack, tmp_path, case):
    content, words = BAD[case]
    if "by way of" in case and tidies_links(tmp_path):
        pytest.skip("this Python's tarfile takes `x/..` out of a link, which then stays inside")
    with pytest.raises(FormatError, match=f"cannot unpack download: .*{words}"):
        unpack(content)
    assert [path.name for path in tmp_path.iterdir()] == ["archive"]


def test_an_absolute_name_is_refused(unpack, tmp_path):
    with pytest.raises(FormatError, match="outside"):
        unpack(tar_of({str(tmp_path / "beside"): b"1"}))
    assert not (tmp_path / "beside").exists()


@pytest.mark.parametrize("pack", [bz2.compress, lambda data: bz2.compress(tar_of({"a": data}))])
def test_growth_is_limited(unpack, monkeypatch, pack):
    monkeypatch.setattr(unpacking, "_ALWAYS_ALLOWED", 100_000)
    with pytest.raises(FormatError, match="grows past"):
        unpack(pack(bytes(2_000_000)))

"""The formats for images and sound: WebDataset and whole files."""

import gzip
import io
import tarfile

import pytest

from flakemill import read_records, write_records
from flakemill.errors import FlakemillError, FormatError

SAMPLES = [
    {"__key__": "cats/é" + "x" * 120, "jpg": b"\xff\xd8", "seg.png": b"", "txt": "Café", "cls": 3},
    {"__key__": "0002", "jpg": bytes(512), "json": {"size": [1, 2]}, "txt": None},
]


def tar(*names, kind=tarfile.REGTYPE):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as archive:
        for name in names:
            info = tarfile.TarInfo(name)
            info.type, info.size = kind, int(kind == tarfile.REGTYPE)
            archive.addfile(info, io.BytesIO(b"x"))
    return content.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "a.tar").write_bytes(content)
        return list(read_records(tmp_path / "a.tar", **options))

    return read


@pytest.mark.parametrize("name", ["a.tar", "a.tar.gz"])
def test_the_library_and_we_read_each_others_shards(tmp_path, name):
    webdataset = pytest.importorskip("webdataset")
    ours, theirs = tmp_path / name, tmp_path / f"their-{name}"
    assert write_records(ours, SAMPLES) == 2
    decoded = list(webdataset.WebDataset(str(ours), shardshuffle=False))
    plain = [{key: value for key, value in it.items() if key == "__key__" or key[0] != "_"} for it in decoded]
    assert plain[0] == SAMPLES[0] | {"txt": "Café".encode(), "cls": b"3"}
    assert plain[1] == {"__key__": "0002", "jpg": bytes(512), "json": b'{"size":[1,2]}'}
    with webdataset.TarWriter(str(theirs)) as writer:
        for sample in plain:
            writer.write(sample)
    assert list(read_records(ours)) == list(read_records(theirs)) == plain
    assert list(read_records(ours, shard=(1, 2))) == plain[1:]


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([{"jpg": b""}], "__key__ must be"),
        ([{"__key__": "a.b", "jpg": b""}], "no dot"),
        ([{"__key__": "../a", "jpg": b""}], "relative name"),
        ([{"__key__": "a", "jpg": b""}] * 2, "record 2.*twice"),
        ([{"__key__": "a", "size": [1]}], "'size' is list"),
        ([{"__key__": "a"}], "no field"),
    ],
)
def test_what_could_not_be_read_back_is_not_written(tmp_path, records, message):
    with pytest.raises(FlakemillError, match=message):
        write_records(tmp_path / "a.tar", records)
    assert not list(tmp_path.iterdir())


def test_what_tar_and_finder_add_is_left_out(read):
    content = tar("./README.md", "./._a.jpg", "./a.JPG", "./a.txt", "./.DS_Store")
    assert read(content) == [{"__key__": "a", "jpg": b"x", "txt": b"x"}]


def test_a_field_is_kept_though_a_folder_would_leave_out_a_file_of_its_name(read):
    content = tar(
        "LICENSE", "1.jpg", "1.meta.json", "2.meta.json", "license.txt", "license.jpg", "config.json"
    )
    assert [list(record.values()) for record in read(content)] == [
        ["1", b"x", b"x"],
        ["2", b"x"],
        ["license", b"x", b"x"],
    ]


def huge(kind):
    info = tarfile.TarInfo("a.jpg")
    info.type, info.size = kind, 1 << 32
    return info.tobuf(tarfile.GNU_FORMAT) + bytes(2048)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (tar("a.jpg", "b.jpg", "a.txt"), "do not lie together"),
        (tar("a.jpg", "a.jpg"), "twice"),
        (tar("../a.jpg"), "leads out"),
        (tar("/a.jpg"), "leads out"),
        (tar("a.jpg", kind=tarfile.SYMTYPE), "no plain file"),
        (tar("train.jsonl"), "Unpack it"),
        (tar("train.csv"), "Unpack it"),
        (tar("a.jpg", "b.jpg")[:1024], "incomplete"),
        (tar("a.jpg", "b.jpg")[:1100], "incomplete"),
        (tar("a.jpg") + tar("b.jpg"), "no proper end"),
        (gzip.compress(tar("a.jpg"))[:-4], "incomplete"),
        (huge(tarfile.REGTYPE), "512 MiB"),
        (huge(tarfile.XHDTYPE), "1 MiB"),
        (b"text", "not a tar file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_tar_file_that_would_be_misread_is_refused(read, content, message):
    with pytest.raises(FormatError, match=message):
        read(content, on_error="skip")


def test_a_corpus_of_files_keeps_those_that_would_only_accompany_a_table(tmp_path):
    names = ["1.meta.json", "Makefile", "a/LICENSE", "a/README.md", "a/config.json", "a/main.c", "version"]
    for name in [*names, "README.md", "LICENSE", "_SUCCESS", "a/Thumbs.db", "a/main.c~"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("x")
    assert [record["path"] for record in read_records(tmp_path, format="files")] == names


def test_each_file_is_a_record(tmp_path):
    names = ["test/cat/1.jpg", "train/cat/1.jpg", "train/cat/1.txt.gz", "train/dog/no suffix"]
    for name in [*names, "README.md", "train/.DS_Store"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(name.encode())
    records = [{"path": name, "bytes": name.encode()} for name in names]
    assert list(read_records(tmp_path, format="files", split="train")) == records[1:]
    parts = [read_records(tmp_path, format="files", split="all", shard=(part, 5)) for part in range(5)]
    assert sorted(record["path"] for part in parts for record in part) == names
    with pytest.raises(FlakemillError, match="splits test, train"):
        read_records(tmp_path, format="files")

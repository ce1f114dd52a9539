"""`trace` finds every record however a file spells it, and says where it could not look."""

import gzip
import json
import random
import re
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from flakemill import BPETokenizer, TokenWriter, read_records, write_records
from flakemill.cli import main
from flakemill.errors import InvalidValueError, OutOfRangeError
from flakemill.host.inspection import trace
from flakemill.host.inspection._byte_search import count_line_feeds, may_hold
from flakemill.host.inspection.stages import Stage, stages_to
from flakemill.records.reading import read_file
from flakemill.results.result import Result
from support.results import make_result

IDS = [7, "7", 70, "https://a.example/é?x=<1>", "😀", 'a "b"\\c', "two words", "x" * 300, ""]
WORDS = ["mill", "Mühle", "磨坊", "a/b", '"so"', "😀", "flour", "<p>"]


def escaped(record):
    """With every character as an escape."""
    units = {name: it.encode("utf-16-be").hex(" ", 2) for name, it in record.items() if isinstance(it, str)}
    values = {
        name: '"' + "".join(f"\\u{it}" for it in text.upper().split()) + '"' for name, text in units.items()
    }
    return "{" + ", ".join(f'"{name}" : {values.get(name, it)}' for name, it in record.items()) + "}"


def write_lines(path, records, spell, end="\n", encoding="utf-8", pack=bytes):
    path.write_bytes(pack((end + end.join(map(spell, records))).encode(encoding)))


def plain(record):
    return json.dumps(record, ensure_ascii=False)


def write_parquet(path, records, kind):
    columns = {name: pa.array([str(it[name]) for it in records]).cast(kind) for name in ("id", "text")}
    pq.write_table(pa.table(columns), path, row_group_size=150)


WRITERS = {
    "plain.jsonl": lambda path, records: write_records(path, records),
    "ascii.jsonl": lambda path, records: write_lines(
        path, records, lambda it: json.dumps(it).replace("/", "\\/")
    ),
    "escaped.jsonl": lambda path, records: write_lines(path, records, escaped, "\r\n"),
    "mac.jsonl.gz": lambda path, records: write_lines(path, records, plain, "\r", pack=gzip.compress),
    "wide.jsonl": lambda path, records: write_lines(path, records, plain, encoding="utf-16"),
    "array.json": lambda path, records: path.write_text(json.dumps(records, indent=1)),
    "plain.parquet": lambda path, records: write_parquet(path, records, pa.string()),
    "coded.parquet": lambda path, records: write_parquet(
        path, records, pa.dictionary(pa.int32(), pa.string())
    ),
}


def tracer_of(folder):
    return trace.Tracer(stages_to(folder, {}, "data"))


def chain(folder, *names):
    stages = (Stage(name, list(names[:at][-1:])).add(Result(folder / name)) for at, name in enumerate(names))
    return trace.Tracer({stage.name: stage for stage in stages})


def lines_in(ways):
    return sorted(record["line"] for way in ways for step in way["steps"] for record in step["records"])


@pytest.mark.parametrize("name", WRITERS)
def test_it_finds_what_reading_every_record_finds(tmp_path, monkeypatch, name):
    monkeypatch.setattr("flakemill.formats.compression.CHUNK", 4096)
    monkeypatch.setattr(trace, "_AT_ONCE", 100)
    rng = random.Random(0)
    ids = rng.sample([*IDS, *range(100, 500)], 400 + len(IDS))
    texts = (rng.choice([" ", "\n", "  "]).join(rng.choices(WORDS, k=3)) for _ in ids)
    WRITERS[name](tmp_path / name, [{"id": id, "text": text} for id, text in zip(ids, texts, strict=True)])
    rows, tracer = list(read_file(tmp_path / name)), tracer_of(tmp_path)
    for id in map(str, [*IDS, 499, 8]):
        assert lines_in(tracer.by_id(id)) == [line for line, it in rows if str(it["id"]) == id]
    for phrase in ("Mühle 磨坊", 'a/b\t"so"', "😀 <p> mill", "our", "absent"):
        having = {str(it["id"]) for _, it in rows if " ".join(phrase.split()) in " ".join(it["text"].split())}
        assert lines_in(tracer.by_text(phrase)) == [line for line, it in rows if str(it["id"]) in having]
    assert tracer.gaps() == []
    assert len(lines_in(tracer_of(tmp_path / name).by_id("7"))) == 2


def test_the_search_in_bytes_misses_no_pair_of_words():
    rng = random.Random(0)
    pieces = [b"a", b"b", b"x", b"n", b"u", b" ", b"\n", b"\\", b"\\n", b"\\u00a0", b"\xc2\xa0"]
    pair = re.compile(rb"a(?:[^A-Za-z0-9]|(?<=\\)(?:u....|n))*?b", re.DOTALL)
    refused = 0
    for _ in range(5000):
        data = b"".join(rng.choices([*pieces, b"\0", b" " * 70], k=rng.randrange(9)))
        assert count_line_feeds(data) == data.count(b"\n")
        assert may_hold(data, b"ab") == (b"ab" in data)
        assert may_hold(data, b"a", b"b") or not pair.search(data), data
        refused += b"a" in data and b"b" in data and not may_hold(data, b"a", b"b")
    assert refused > 50


def test_it_names_what_it_could_not_search(tmp_path):
    files = {
        "a.jsonl": '{"id": 1}\n{"id": "page", "text": "cut off\n',
        "b.parquet": "PAR1 damaged",
        "c.npy": "",
    }
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    tracer = tracer_of(tmp_path)
    assert list(tracer.by_id("page")) == []
    (gap,) = tracer.gaps()
    assert all(part in gap for part in ("line 2 of a.jsonl may have it", "b.parquet cannot be read", "c.npy"))


def test_a_header_may_be_a_record_and_other_names_are_no_text(tmp_path):
    (tmp_path / "a.csv").write_text("first page,text\nsecond page,b\n")
    (tmp_path / "b.jsonl").write_text('{"page": 1}\n')
    tracer = tracer_of(tmp_path)
    (way,) = tracer.by_text("page")
    assert way["steps"][0]["records"][0]["record"] == {"first page": "second page", "text": "b"}
    assert "line 1 of a.csv may have it" in tracer.gaps()[0]


def test_a_file_or_a_step_that_is_gone_is_named(tmp_path):
    earlier = {"uses": ["clean"], "upstream": {"clean": {"commands": "true"}}}
    make_result(tmp_path, {"a.jsonl": '{"id": 1}\n', "b.jsonl": '{"id": 2}\n'}, **earlier)
    (tmp_path / "b.jsonl").unlink()
    tracer = tracer_of(tmp_path)
    assert list(tracer.by_id("2")) == []
    assert "clean: its files are not at hand" in tracer.gaps()[0]
    assert "b.jsonl cannot be read" in tracer.gaps()[1]


def test_a_made_id_names_the_file_that_its_step_read(tmp_path):
    write_records(tmp_path / "raw/a.jsonl", [{"text": "short"}, {"text": "long enough"}])
    write_records(tmp_path / "clean/a.parquet", [{"text": "long enough"}])
    write_records(tmp_path / "plain/a.jsonl", [{"text": "long enough"}])
    write_records(tmp_path / "named/a.jsonl", read_records(tmp_path / "plain", with_ids=True))
    (way,) = chain(tmp_path, "raw", "clean", "plain", "named").by_id("a.jsonl:1")
    assert [step["step"] for step in way["steps"]] == ["plain", "named"]
    assert "cannot be told" in way["steps"][0]["doubt"]


def test_tokens_with_numbers_for_ids_and_with_none(tmp_path):
    records = [{"id": id, "text": "abc"} for id in (5, 6, 5)]
    write_records(tmp_path / "raw/a.parquet", records)
    with TokenWriter(tmp_path / "named/t", BPETokenizer()) as writer:
        writer.add_records(records)
    with TokenWriter(tmp_path / "bare/t", BPETokenizer()) as writer:
        writer.add(["abc"])
    named, bare = chain(tmp_path, "raw", "named"), chain(tmp_path, "raw", "bare")
    (way,) = named.by_token("t", 9)
    assert (lines_in([way]), [it["start"] for it in way["steps"][1]["documents"]]) == ([1, 3], [0, 8])
    (way,) = bare.by_id("6")
    assert way["in_result"] is None and "keeps no ids" in way["steps"][1]["doubt"]
    (way,) = bare.by_token("t.bin", 0)
    assert (way["id"], [step["step"] for step in way["steps"]]) == (None, ["bare"])
    with pytest.raises(OutOfRangeError):
        named.by_token("t.bin", 12)
    with pytest.raises(InvalidValueError, match=r"such as t\.bin"):
        named.by_token("other.bin", 0)


@pytest.mark.parametrize("options", [[], ["--id", "1", "--text", "a"], ["--text", " "], ["--token", "t.bin"]])
def test_wrong_usage(monkeypatch, options):
    monkeypatch.setattr(sys, "argv", ["flakemill", "trace", "tokens", *options])
    with pytest.raises(SystemExit, match="2"):
        main.main()

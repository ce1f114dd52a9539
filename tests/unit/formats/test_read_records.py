"""Files as people save them give the records of clean ones. The samples are model-written."""

import bz2
import codecs
import contextlib
import csv
import gzip
import io
import json
import lzma
import math

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from flakemill import read_records, write_records
from flakemill.errors import FlakemillError, FormatError, MissingFileError
from flakemill.formats import compression, delimited
from flakemill.records.reading import read_file

pytestmark = pytest.mark.filterwarnings("error")

ROWS = [
    {"id": "007", "text": 'Un café, "très" chaud; oui', "label": "NA"},
    {"id": "1e3", "text": " 東京\u2028\x85\x0c🙂 ", "label": ""},
    {"id": "2.50", "text": "plain", "label": "true"},
]
COMPRESSORS = {"gz": gzip.compress, "zst": zstandard.compress, "xz": lzma.compress, "bz2": bz2.compress}


def table(rows=ROWS, delimiter=",", **options):
    text = io.StringIO()
    writer = csv.DictWriter(text, rows[0], delimiter=delimiter, **{"lineterminator": "\n", **options})
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def columnar(write):
    sink = io.BytesIO()
    write(sink, pa.Table.from_pylist(ROWS))
    return sink.getvalue()


def arrow(opener):
    def write(sink, rows):
        with opener(sink, rows.schema) as writer:
            writer.write_table(rows, max_chunksize=2)

    return columnar(write)


LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
ARRAY = json.dumps(ROWS, indent=1, ensure_ascii=False) + "\n"
TEXTS = {
    "a.jsonl": LINES,
    "lines.json": LINES,
    "a.json": ARRAY,
    "array.jsonl": ARRAY,
    "indented.jsonl": "".join(json.dumps(row, indent=2) + "\n" for row in ROWS),
    "A.CSV": table(),
    "semicolons.csv": table(delimiter=";"),
    "tabs.csv": table(delimiter="\t"),
    "all_quoted.csv": table(quoting=csv.QUOTE_ALL),
    "hint.csv": "sep=|\n" + table(delimiter="|"),
    "padded.csv": "".join(f",{line},,\n,,,,,\n" for line in table().split("\n")),
    "a.tsv": table(delimiter="\t"),
    "raw.tsv": "id\ttext\tlabel\n" + "".join("\t".join(row.values()) + "\n" for row in ROWS),
    "a.txt": "".join(row["text"] + "\n" for row in ROWS),
}
FILES = {
    **{name: text.encode() for name, text in TEXTS.items()},
    "a.parquet": columnar(lambda sink, rows: pq.write_table(rows, sink, row_group_size=2)),
    "file.arrow": arrow(pa.ipc.new_file),
    "stream.arrow": arrow(pa.ipc.new_stream),
}
SAVINGS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "no last line end": lambda text: text[:-1].encode(),
    "empty rows": lambda text: text.replace("\n", "\n\n  \n").encode(),
    "dos": lambda text: text.encode() + b"\x1a",
    **{
        name: lambda text, name=name: text.encode(name)
        for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
    },
}


def expected(name):
    return [{"text": row["text"]} for row in ROWS] if name.endswith(".txt") else ROWS


@pytest.fixture
def save(tmp_path):
    def save(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def read(save):
    return lambda name, content, **options: list(read_records(save(name, content), **options))


@pytest.mark.parametrize("name", FILES)
def test_every_format_plain_and_compressed(read, name):
    assert read(name, FILES[name]) == expected(name)
    half = len(FILES[name]) // 2
    for suffix, compress in COMPRESSORS.items():
        two_members = compress(FILES[name][:half]) + compress(FILES[name][half:])
        assert read(f"{name}.{suffix}", two_members) == expected(name), suffix
        assert read(f"{name}.{suffix}.gz", gzip.compress(two_members)) == expected(name), suffix
        assert read(f"{name}.{suffix}", b"") == []


@pytest.mark.parametrize("name", TEXTS)
def test_every_way_of_saving(read, name):
    for way, encode in SAVINGS.items():
        assert read(name, encode(TEXTS[name])) == expected(name), way


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "A.CSV", "a.txt"])
def test_a_chunk_may_end_anywhere(save, monkeypatch, name):
    for way in "crlf", "cr", "utf-16":
        path = save(name, SAVINGS[way](TEXTS[name]))
        whole = list(read_file(path))
        with monkeypatch.context() as patch:
            for size in range(4, 16):
                patch.setattr(compression, "CHUNK", size)
                assert list(read_file(path)) == whole, (way, size)


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_a_cut_archive_is_an_error_even_when_skipping(read, suffix):
    with pytest.raises(FormatError, match=f"a.jsonl.{suffix} is a damaged or incomplete"):
        read(f"a.jsonl.{suffix}", COMPRESSORS[suffix](LINES.encode())[:-5], on_error="skip")


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_a_file_that_compresses_well_still_comes_in_small_chunks(save, suffix):
    path = save("a", COMPRESSORS[suffix](bytes(4 * compression.CHUNK + 1)))
    assert list(map(len, compression.read_chunks(path))) == [compression.CHUNK] * 4 + [1]


def test_no_flipped_bit_in_our_parquet_gives_other_records(tmp_path):
    path, records = tmp_path / "a.parquet", [{"text": f"row {n}"} for n in range(60)]
    write_records(path, records)
    whole = path.read_bytes()
    for at, byte in enumerate(whole):
        path.write_bytes(whole[:at] + bytes([byte ^ 16]) + whole[at + 1 :])
        with contextlib.suppress(FormatError):
            assert list(read_records(path)) == records, at


def test_very_long_fields(read):
    row = {"id": "1", "text": 'é "long",\n' * 60_000}
    assert read("a.csv", table([row])) == read("a.tsv", table([row], "\t")) == [row]
    assert read("a.jsonl", json.dumps(row)) == read("a.json", json.dumps([row])) == [row]


CELL = st.lists(st.sampled_from("ab1 ,;\t|\"'\n\r#é"), max_size=6).map("".join)


@settings(max_examples=60)
@given(
    st.lists(st.tuples(CELL, CELL), min_size=1, max_size=5),
    st.sampled_from([("a.csv", ","), ("a.csv", ";"), ("a.tsv", "\t")]),
)
def test_whatever_the_csv_module_writes(tmp_path_factory, cells, kind):
    rows = [{"id": "x", "left": left, "right": right} for left, right in cells]
    path = tmp_path_factory.getbasetemp() / kind[0]
    path.write_bytes(table(rows, kind[1], lineterminator="\r\n").encode())
    assert list(read_records(path)) == rows


@pytest.mark.parametrize(
    "title",
    [
        "Reviews of May\n",
        "reviews\n",
        "Reviews; spring\n",
        "Report\nExported by a script; May\n\n",
        "Reviews;;\n;;\n",
        "Reviews, May 2024\nExported by a script\n\n",
        "Source;the shop\n\n",
        "Exported;2024-05-01\n",
        "# one; two; three; four\n",
        "Details;;Values\n",
    ],
)
def test_a_title_is_skipped(read, title):
    assert read("a.csv", title + table(delimiter=";")) == ROWS


@pytest.mark.parametrize("title", ["Reviews of May\n\n", "Reviews of May\n", "# one\n# two\n"])
def test_a_title_above_one_column(read, title):
    assert read("a.csv", title + "text\nGood.\n") == [{"text": "Good."}]


@pytest.mark.parametrize(
    ("name", "content", "records"),
    [
        ("a.csv", "text\nGood, fun\nBad, dull\n", [{"text": "Good, fun"}, {"text": "Bad, dull"}]),
        (
            "a.csv",
            "Review\nVery good; fun\nBad; dull\n",
            [{"Review": "Very good; fun"}, {"Review": "Bad; dull"}],
        ),
        ("a.csv", ",text\n0,a\n", [{"": "0", "text": "a"}]),
        ("a.csv", "word,tag\n\ndog,noun\n", [{"word": "dog", "tag": "noun"}]),
        ("a.csv", "name;price, net\nx;1,5\n", [{"name": "x", "price, net": "1,5"}]),
        ("a.csv", 'a, b\n1, "x, y"\n', [{"a": "1", "b": "x, y"}]),
        ("a.csv", 'a,b\n5" disk,"x\r\n\r\ny"\n', [{"a": '5" disk', "b": "x\r\n\r\ny"}]),
        ("a.csv", "a,b\n", []),
        ("a.csv", "a,b\nNA,NA\n1,1\n2,2\n", [{"a": it, "b": it} for it in ("NA", "1", "2")]),
        ("a.csv", "a,a\n1,2\n", [{"a": "1", "a_2": "2"}]),
        ("a.csv", "a,b\nx,1\n\ufeffa,b\ny,2\n", [{"a": "x", "b": "1"}, {"a": "y", "b": "2"}]),
        ("a.csv", "land,2019,2020\nPeru,1,2\n", [{"land": "Peru", "2019": "1", "2020": "2"}]),
        ("a.csv", "0,1\nx,y\n", [{"0": "x", "1": "y"}]),
        ("a.csv", "a,b\nTotal,1\ny,2\n", [{"a": "Total", "b": "1"}, {"a": "y", "b": "2"}]),
        ("a.json", '{"messages": [{"role": "user"}]}', [{"messages": [{"role": "user"}]}]),
        (
            "a.tsv",
            'a\tb\n"Go\t1\nnow" he said\t2\n',
            [{"a": '"Go', "b": "1"}, {"a": 'now" he said', "b": "2"}],
        ),
        ("a.tsv", 'a\tb\n"Go"\t1\nx\t2\n', [{"a": '"Go"', "b": "1"}, {"a": "x", "b": "2"}]),
        ("a.json", '{"data": [1]}', [{"data": [1]}]),
        ("a.jsonl", '\ufeff{"a": 1}\n\ufeff{"a": "\t"}\n', [{"a": 1}, {"a": "\t"}]),
        (
            "a.txt",
            "One line.\nCafé très chaud à Paris, déjà.\0\nThree.\n",
            [{"text": "One line."}, {"text": "Café très chaud à Paris, déjà.\0"}, {"text": "Three."}],
        ),
        ("a.txt", "one\0two\nthree\n", [{"text": "one\0two"}, {"text": "three"}]),
    ],
)
def test_files_that_invite_a_misreading(read, name, content, records):
    assert read(name, content) == records


@pytest.mark.parametrize(
    "content",
    [
        "x,1\ny,2\n",
        "3,The mill opens on Sunday.\n1,The wheel turns in spring.\n",
        "pos,fine\nneg,coarse\npos,good\n",
        "img/01.png,cat\nimg/02.png,dog\n",
        "who built the old mill?,a baker\nwhen did the wheel last turn?,in spring\n",
        "Review\nfine,flour\ngood,bread\nbad,rolls\n",
        "a.jpg,cat\nb.jpg,dog\n",
        "3f2a9c,fine\n9b1d0e,coarse\n",
        "Go.,Geh.\nRun!,Lauf!\n",
        "0,1\n1,1\n",
        "the mill opens on a Sunday,x\nThe wheel turns in the spring.,y\n",
        "1999,2001\n1998,2004\n",
        "1e-3,2e-5\n1.5e-3,0.2\n",
        "Town,,River\nYork,old,Ouse\nBath,older,Avon\n",
        "first name,last name\nAl,Miller,York\nBo,Baker,Bath\nCy,Cook,Hull\n",
        "Sums\n1,2\n3,4\n5,6\n",
    ],
)
def test_a_first_row_that_may_be_a_record_is_refused(read, content):
    with pytest.raises(FormatError, match="columns="):
        read("a.csv", content, on_error="skip")


WORDS = ["ant", "apple", "barn", "bread", "flour", "gate", "grain", "mill", "oats", "river", "rye", "wheel"]
UNSORTED = WORDS[::-1]


def lines_of(*columns):
    return "".join(",".join(cells) + "\n" for cells in zip(*columns, strict=True))


@pytest.mark.parametrize(
    "content",
    [
        pytest.param("stone,rye\n" + lines_of(map(str.upper, UNSORTED), UNSORTED), id="a value recurs"),
        pytest.param("RYE,mill\n" + lines_of(UNSORTED, map(str.upper, UNSORTED)), id="pairs"),
        pytest.param(lines_of(WORDS, map(str.upper, UNSORTED)), id="sorted"),
        pytest.param("Peru,Lima\nCuba,Havana\nMali,Bamako\n" * 3, id="all rows recur"),
    ],
)
def test_a_first_row_of_plain_words_that_belongs_to_its_columns_is_refused(read, content):
    with pytest.raises(FormatError, match="could be the header or a record"):
        read("a.csv", content)
    assert len(read("a.csv", content, columns=["left", "right"])) == content.count("\n")


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("token,tag", lines_of([*UNSORTED * 4, "token"], ["O"] * 48 + ["NOUN"])),
        ("Abbreviation,Meaning", lines_of(WORDS[2:], UNSORTED[2:])),
        ("user,food", lines_of([f"user_{word}" for word in WORDS], UNSORTED)),
        ("Land,City", "Peru,Lima\nLand,City\nCuba,Havana\n"),
    ],
    ids=lambda value: value[:12],
)
def test_a_header_of_plain_words_needs_no_option(read, header, rows):
    wanted = [line.split(",") for line in rows.splitlines() if line != header]
    assert [list(it.values()) for it in read("a.csv", f"{header}\n{rows}")] == wanted


@pytest.mark.parametrize(
    ("content", "line"), [("a,b\n,kg\nx,1\ny,2\n", 2), ("a,b\nx,1\ny,2\nTotal,3\n", 4), ("a\nx\na\ny\n", 3)]
)
def test_a_row_that_may_be_no_record_is_settled_by_an_option(read, content, line):
    with pytest.raises(FormatError, match=f"line {line}: this row looks like"):
        read("a.csv", content)
    assert [row["a"] for row in read("a.csv", content, on_error="skip")] == ["x", "y"]
    assert len(read("a.csv", content, columns=content.split()[0].split(","))) == 3


def test_stray_quotes_are_noticed_beside_an_empty_column(read):
    with pytest.raises(FormatError, match="lines 2 to 4"):
        read("a.csv", 'name,text,note\na,"so he said,\nb,coarse,\nc,a pipe of 5",\nd,fine,\n')


def test_a_bad_byte_or_a_mark_far_into_a_table_is_noticed(save):
    rows = "é,1\n".encode() * 60_000
    records = read_records(save("a.csv", b"a,b\n" + rows + b"\xff,2\n\xef\xbb\xbfa,b\n"), on_error="skip")
    assert sum(record == {"a": "é", "b": "1"} for record in records) == records.counts["out"] == 60_000
    assert records.counts["dropped"] == {"bad encoding": 1}


def test_joined_files_with_their_columns_in_another_order_are_refused(read):
    with pytest.raises(FormatError, match=r"line 3: .*another order"):
        read("a.csv", "text,label\nfine,pos\nlabel,text\nneg,coarse\n", on_error="skip")


def test_columns_name_a_file_with_no_header(read):
    names, headless = list(ROWS[0]), table().partition("\n")[2]
    assert read("a.csv", headless, columns=names) == read("a.csv", table(), columns=names) == ROWS
    assert read("a.csv", "1;2,5\n2;3,5\n", columns=["a", "b"])[0] == {"a": "1", "b": "2,5"}
    assert read("a.csv", "1,x; y\n2,z; w\n", columns=["a", "b"])[0] == {"a": "1", "b": "x; y"}
    assert read("a.txt", "x y\n", columns=["a", "b"], delimiter=" ") == [{"a": "x", "b": "y"}]


def test_json_values_stay_as_written(read):
    values = [
        "123456789012345678901234567890",
        "1.0",
        "-0.0",
        '"1"',
        '"\\ud800"',
        "1e400",
        '{"a": 1, "a": 2}',
        "NaN",
    ]
    found = [record["v"] for record in read("a.jsonl", "".join(f'{{"v": {value}}}\n' for value in values))]
    assert repr(found) == repr(
        [123456789012345678901234567890, 1.0, -0.0, "1", "\ud800", math.inf, {"a": 2}, math.nan]
    )


def test_an_array_gives_the_same_values_as_lines(read):
    """Parsers on YAJL, such as ijson, refuse NaN, and turn half a surrogate pair into other text."""
    values = [10**30, 0.1, math.nan, -math.inf, "cut \ud83d here", "\ud83dé", "\ude42"]
    records = [{"v": value} for value in values]
    assert repr(read("a.json", json.dumps(records))) == repr(records)


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        (
            "cp1252",
            "L’été dernier, les élèves de l’école ont visité un château très ancien près de la forêt.",
        ),
        ("cp1252", "El señor pidió un café y leyó el periódico mientras los niños jugaban en el jardín."),
        ("cp1252", "The mill by the river was sold last spring to a baker whose name is José."),
        ("mac-roman", "Die Größe der Äpfel ist schön für Käufer."),
        ("cp1250", "Příliš mnoho řečí škodí zdraví."),
        ("cp1254", "Işığı söndürdü ve çıktı."),
        ("cp932", "これは日本語の文章で、文字コードを調べるために書いた。"),
        ("gb18030", "这是一个用来检查编码的句子，我们在文件中读到了它。"),
        (
            "cp1251",
            "Вчера мы долго гуляли по старому городу и говорили о том, как странно меняется погода. " * 3,
        ),
    ],
)
def test_a_clear_legacy_encoding_is_read(read, encoding, text):
    content = text
    assert read("a.txt", content.encode(encoding))[-1] == {"text": text}
    assert read("a.txt", content.encode(encoding), encoding=encoding)[-1] == {"text": text}


@pytest.mark.parametrize("order", ["le", "be"])
def test_utf16_is_named_without_its_byte_order(read, order):
    assert read("a.txt", "abc def\n".encode(f"utf-16-{order}"), encoding="utf-16") == [{"text": "abc def"}]


def test_what_is_not_text_is_refused_even_when_skipping(read):
    with pytest.raises(FormatError, match=r"is not text.*encoding="):
        read("a.txt", bytes(range(256)) * 9, on_error="skip")


@pytest.mark.parametrize("name", ["José", "Peña", "Zoë"])
def test_one_accented_name_in_an_english_file(read, name):
    lines = [f"The parcel for order {n} came on time, and the flour was fine." for n in range(30)]
    for copies in 1, 300:  # in the second, it shows only after the first chunk
        text = "\n".join([*lines * copies, f"{name} wrote this review."])
        assert read("a.txt", text.encode("cp1252"))[-1] == {"text": f"{name} wrote this review."}


@pytest.mark.parametrize("rows", [500, 2_000, 30_000])
@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1251", "Вчера мы долго гуляли по старому городу и говорили о погоде."),
        ("cp1250", "Příliš mnoho řečí škodí zdraví."),
        ("cp932", "これは日本語の文章で、文字コードを調べるために書いた。"),
    ],
)
def test_a_legacy_encoding_that_shows_only_late(read, rows, encoding, text):
    texts = [f"Order {n} came." for n in range(rows)] + [text] * 5
    assert [it["text"] for it in read("a.txt", "\n".join(texts).encode(encoding))] == texts


@pytest.mark.parametrize("text", ["é", "東京", "🙂"])
def test_utf8_with_one_of_its_few_characters_across_two_chunks(read, text):
    for inside in range(1, len(text.encode())):
        for start in "xx", "é":
            start += "x" * (compression.CHUNK - inside - 3)
            assert read("a.txt", f"{start}\n{text}\n") == [{"text": start}, {"text": text}]


@pytest.mark.parametrize(
    ("name", "content", "line", "reason"),
    [
        ("a.jsonl", b'{"a":"\xc3\xa9"}\n{"a":"caf\xe9"}\n{"a":"y"}\n', 2, "bad encoding"),
        ("a.json", b'[{"a":"\xc3\xa9"},\n{"a":"\xe9"},\n{"a":"y"}]', 2, "bad encoding"),
        ("a.csv", b"a,b\nx,\xe9\n\xc3\xa9,1\ny,2\n", 2, "bad encoding"),
        ("a.txt", b"\xc3\xa9\r\n\r\ncaf\xe9\r\ny", 3, "bad encoding"),
        ("a.txt", codecs.BOM_UTF16_LE + b"x\0\n\0\0\xd8\n\0y\0", 2, "bad encoding"),
        ("a.jsonl", '{"a":"x"}\n\n{"a":\n{"a":"y"}\n', 3, "bad JSON"),
        ("a.jsonl", '{"a":"x"}\n{"a":"y"}\n' + "[" * 200_000, 3, "bad JSON"),
        ("a.json", '{"a":"x"}\nbroken\n{"a":"y"}\n', 2, "bad JSON"),
        ("a.json", 'broken\n{"a":"x"}\n{"a":"y"}\n', 1, "bad JSON"),
        ("a.jsonl", '{"a":"x"}\n"text"\n{"a":"y"}\n', 2, "not an object"),
        ("a.csv", 'a,b\n"x\nx",1\n1,2,3\ny,2\n', 4, "wrong number of fields"),
        ("a.csv", "a,b\nx,1\ny,2\ncut", 4, "wrong number of fields"),
        ("a.csv", 'a,b\nx,1\n"Go" he said,2\ny,2\n', 3, "bad quoting"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_record_is_named_or_counted(save, name, content, line, reason):
    path = save(name, content)
    with pytest.raises(FormatError, match=rf'{name}, line {line}\b.*on_error="skip"'):
        list(read_records(path))
    records = read_records(path, on_error="skip")
    assert "y" in list(records)[1].values()
    assert records.counts == {"operation": "read_records", "in": 3, "out": 2, "dropped": {reason: 1}}


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.csv", 'a,b\n1,"open\n2,x\n3,y\n', {"on_error": "skip"}, "line 2: a quoted field"),
        ("a.csv", "a;b|c\n1;2|3\n", {}, "delimiter="),
        ("a.csv", b"PK\x03\x04rest", {}, "workbook"),
        ("a.json", '[{"a": 1},\n{"a": 2}', {}, "line 2: not valid JSON"),
        ("a.json", "[1]", {}, "item 1: a record must be"),
        ("a.parquet", FILES["a.parquet"][:-9], {}, "damaged"),
        ("a.arrow", FILES["stream.arrow"][:-40], {}, "damaged"),
        ("a.jsonl", "version https://git-lfs.github.com/spec/v1\n", {}, "git lfs pull"),
        ("a.dat", "", {}, "format="),
        ("a.jsonl", "", {"columns": ["a"]}, "columns="),
        ("a.csv", "", {"columns": "ab"}, "list of different names"),
        ("a.csv", "", {"encoding": "klingon"}, "encoding="),
        ("a.csv", "", {"on_error": "ignore"}, "on_error"),
        ("a.csv", "", {"shard": (2, 2)}, "0 <= i < n"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_refusals(read, name, content, options, message):
    with pytest.raises(FlakemillError, match=message):
        read(name, content, **options)


def test_a_folder_holds_more_than_data(save, tmp_path):
    companions = "README.md README.txt LICENSE .notes.json .git/a.txt tokenizer.json vocab.json merges.txt"
    for name in [*companions.split(), "train.meta.json", "train.bin", "clean.py", "__MACOSX/a.txt"]:
        save(f"data/{name}", "not data")
    save("data/shards/b/license_plates.csv", "text\n3\n")
    save("data/shards/a/empty.jsonl", "")
    save("data/Z.txt", "1")
    (tmp_path / "data/shards/a/linked.jsonl").symlink_to(save("blob", '{"text": "2"}'))
    (tmp_path / "data/shards/loop").symlink_to(tmp_path / "data")
    for path in tmp_path / "data", tmp_path / "data" / "*":
        assert {record["text"] for record in read_records(path)} == set("123")
    assert [record["text"] for record in read_records(tmp_path / "data")] == list("123")
    assert list(read_records(tmp_path / "data/README.txt")) == [{"text": "not data"}]


def test_names_that_only_resemble_a_companions(save, tmp_path):
    for name in "authors.txt", "license_plates.txt", "readmes.txt", "notes.md", "README.md":
        save(name, name)
    assert len(list(read_records(tmp_path))) == 3
    assert list(read_records(tmp_path / "*.md", format="text")) == [{"text": "notes.md"}]


def test_no_file_is_left_out_silently(save, tmp_path):
    save("a[1].txt", "1")
    save("part-0001", "2")
    with pytest.raises(FormatError, match="part-0001"):
        read_records(tmp_path)
    assert len(list(read_records(tmp_path, format="text"))) == 2
    assert len(list(read_records([tmp_path / "a[1].txt", tmp_path / "*.txt"]))) == 2
    for name, message in ("*.csv", "No file matches"), ("a.csv", "does not exist"), ("part*", "format="):
        with pytest.raises(MissingFileError, match=message):
            read_records(tmp_path / name)
    (tmp_path / "gone.txt").symlink_to("nowhere")
    with pytest.raises(MissingFileError, match="link"):
        read_records(tmp_path)


@pytest.mark.parametrize("files", [1, 3, 5])
def test_shards_have_no_overlap_and_no_gap(save, tmp_path, files):
    for file in range(files):
        save(f"{file}.txt.gz", gzip.compress("".join(f"{file}.{n}\n\n" for n in range(9)).encode()))
    everything = [record["text"] for record in read_records(tmp_path)]
    for count in 1, 2, 3, 4, 7:
        parts = [
            [record["text"] for record in read_records(tmp_path, shard=(i, count))] for i in range(count)
        ]
        assert all(parts)
        assert sorted(text for part in parts for text in part) == everything


@pytest.mark.parametrize("name", FILES)
def test_a_file_divides_and_resumes(save, name):
    path = save(name, FILES[name])
    whole = list(read_file(path))
    for part in 0, 1:
        assert list(read_records(path, shard=(part, 2))) == [record for _, record in whole[part::2]]
    assert list(read_file(path, after=whole[0][0])) == whole[1:]


def test_the_hubs_snli_folder(shared_data):
    path = shared_data / "snli"
    with pytest.raises(FlakemillError, match="splits test, train, validation"):
        read_records(path)
    first = list(read_records(path, split="all", shard=(0, 3)))
    assert first == pq.read_table(next(path.glob("*/test-*"))).to_pylist()


def test_a_table_in_a_code_fence_is_not_read_under_the_fences_name(tmp_path):
    (tmp_path / "a.csv").write_text("```csv\nreview\ngood\n```\n")
    with pytest.raises(FormatError, match=r"line 1.*code fence"):
        list(read_records(tmp_path / "a.csv"))


@pytest.mark.filterwarnings("error")
def test_a_first_row_that_lacks_a_number_is_not_taken_for_units(tmp_path):
    (tmp_path / "a.csv").write_text("name,weight\noats,n/a\nrye,1\nspelt,2\n")
    assert [record["weight"] for record in read_records(tmp_path / "a.csv")] == ["n/a", "1", "2"]


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize(
    ("value", "key"),
    [
        ({"version": "1", "other": [{"a": 1}], "data": ROWS, "after": {"data": []}}, "data"),
        ({"result": {"count": 3, "rows": ROWS}}, "result.rows"),
        ({"a.b": ROWS}, "a.b"),
    ],
)
def test_records_under_a_key(read, monkeypatch, value, key, indent):
    monkeypatch.setattr(compression, "CHUNK", 7)
    text = json.dumps(value, indent=indent)
    assert read("a.json", text, records_at=key) == ROWS
    assert read("pages.jsonl", f"{text}\n{text}\n", records_at=key) == ROWS * 2
    with pytest.raises(FormatError, match=f'the 3 in .*records_at="{key}"'):
        read("a.json", text)
    assert read("a.json", text, records_at="") == [value]
    with pytest.raises(FormatError, match=f"records_at='rows' names no array.*'{next(iter(value))}'"):
        read("a.json", text, records_at="rows")
    with pytest.raises(FormatError, match="not valid JSON"):
        read("a.json", text[:-1], records_at=key)


@pytest.mark.parametrize(
    "value",
    [
        {"text": {"0": "ebb", "1": "flow"}},
        {"0": {"text": "ebb"}, "1": {"text": "flow"}},
        {"text": ["ebb", "flow"], "n": [1, 2]},
        {"columns": ["text"], "index": [0, 1], "data": [["ebb"], ["flow"]]},
    ],
)
def test_a_table_in_one_object_is_refused(read, value):
    with pytest.raises(FormatError, match="is one JSON object"):
        read("a.json", json.dumps(value))


@pytest.mark.parametrize("on_error", ["raise", "skip"])
@pytest.mark.parametrize("content", ['a,"b\n1,x\n2,y\n', '"Report\na,b\n1,x\n', 'a,b\n1,"x\n2,"y"\n3,z\n'])
def test_a_quote_left_open_is_an_error(read, content, on_error):
    with pytest.raises(FormatError, match="a quoted field"):
        read("a.csv", content, on_error=on_error)


@pytest.mark.parametrize(
    "rows",
    ['1,"open,a\n2,lost,b\n3,a disk of 5",c\n', '1,x,"open\n2,y,lost\n3,z,5"\n', '1,"open,a\n2,x,b"\n'],
)
def test_rows_between_two_stray_quotes_are_refused(read, rows):
    content = "id,text,label\n0,first,a\n" + rows + "4,last,d\n"
    for name, text in ("a.csv", content), ("a.tsv", content.replace(",", "\t")):
        with pytest.raises(FormatError, match=r"lines 3 to \d: .*quotes=False"):
            read(name, text, on_error="skip")
        assert len(read(name, text, quotes=False)) == 2 + rows.count("\n")
        assert len(read(name, text, quotes=True, on_error="skip")) <= 3


def test_an_open_quote_is_given_up_at_the_limit(read, monkeypatch):
    monkeypatch.setattr(delimited, "_LONGEST_OPEN_ROW", 300_000)
    long = "x" * 999 + "\n"
    assert len(read("a.csv", "a,b\n" + f'1,"{long * 250}"\n' * 8 + f"2,{'y' * 900_000}\n3,z\n")) == 10
    with pytest.raises(FormatError, match=r"line 2: .*still open"):
        read("a.csv", f'a,b\n1,"{long * 2000}"\n')


@pytest.mark.parametrize("name", ["a.txt", "a.csv"])
def test_a_web_page_in_place_of_data_is_named(read, name):
    page = "<!DOCTYPE html>\n<p>Sign in</p>\n"
    with pytest.raises(FormatError, match="web page"):
        read(name, page)
    assert len(read("a.html", page, format="text")) == 2


def test_the_counts_name_a_guessed_encoding(save, tmp_path):
    save("old/a.csv", "text\nLe café était très bon.\n".encode("cp1252"))
    save("b.txt", "Le café était très bon.")
    records = read_records(tmp_path)
    assert {record["text"] for record in records} == {"Le café était très bon."}
    assert records.counts["encodings"] == {"old/a.csv: cp1252": 1}


def test_ids_tell_the_file_and_the_position(save, tmp_path, monkeypatch):
    first = save("x/a.jsonl", '{"id": 7}\n\n{"id": null}\n{}\n')
    write_records(second := tmp_path / "y/a.parquet", [{"n": 1}, {"n": 2}])
    write_records(third := tmp_path / "y/b.parquet", [{"id": "own"}, {"id": None}])

    def ids(path, **options):
        return [record["id"] for record in read_records(path, with_ids=True, **options)]

    wanted = [7, "x/a.jsonl:3", "x/a.jsonl:4", "y/a.parquet:1", "y/a.parquet:2", "own", "y/b.parquet:2"]
    assert ids(tmp_path) == ids([first, second, third]) == wanted
    assert ids(second, shard=(1, 2)) == ["a.parquet:2"]
    monkeypatch.setenv("dataset", str(tmp_path))
    assert ids(second) == wanted[3:5]
    monkeypatch.setenv("shard", "s")
    assert ids(second)[0] == "shards/s/y/a.parquet:1"

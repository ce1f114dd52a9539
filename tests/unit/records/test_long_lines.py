"""The compiled short cut through JSON Lines gives the standard library's values, or gives up."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flakemill import read_records
from flakemill.errors import FormatError
from flakemill.formats._long_lines import LineParser

# Plain runs around the 16 bytes of a step, between characters of every width and every escape.
PIECES = st.integers(0, 35).map("x".__mul__) | st.sampled_from('"\\/\b\f\n\r\t\0\x7f\x80ÿĀ’猫\uffff🙂,}]')
TEXTS = st.text() | st.lists(PIECES).map("".join)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=4,
)
PAD = "x" * 500


def read_object(line):
    return LineParser(lambda value: json.loads(value.decode())).read_object(line)


@given(
    st.dictionaries(TEXTS, TEXTS | VALUES, min_size=1, max_size=6),
    st.booleans(),
    st.sampled_from([None, "\t"]),
)
def test_any_object_is_read_as_written(record, escaped, indent):
    found = read_object(json.dumps(record, ensure_ascii=escaped, indent=indent).encode() + b"\r\n")
    assert list(found.items()) == list(record.items())
    assert repr(found) == repr(record)
    # Equality does not see a string that is ASCII and not marked so.
    assert [key.isascii() for key in found] == [key.isascii() for key in record]


def test_every_character_is_read_plain_and_escaped():
    record = {"text": "".join(map(chr, [*range(0xD800), *range(0xE000, 0x110000)]))}
    for escaped in (False, True):
        assert read_object(json.dumps(record, ensure_ascii=escaped).encode()) == record


def test_a_repeated_key_keeps_its_last_value_and_hex_may_be_in_capitals():
    assert read_object(rb'{"a":"1","\u0061":2,"b":"\uD83D\uDE42\u00E9\/"}') == {"a": 2, "b": "🙂é/"}


def test_a_line_that_is_cut_anywhere_is_refused():
    line = (
        r'{"text": "some twenty plain bytes é’🙂 \n \ud83d\ude42", "more": [{"a": "]\"}"}], "n": 12}'.encode()
    )
    assert read_object(line) == json.loads(line)
    for size in range(len(line)):
        with pytest.raises(ValueError):
            read_object(line[:size])


BAD_UTF8 = [b"\x80", b"\xc1\xbf", b"\xe0\x9f\xbf", b"\xed\xa0\x80", b"\xe2\x80", b"\xf0\x8f\xbf\xbf"]
BAD_UTF8 += [b"\xf4\x90\x80\x80", b"\xf8\x90\x80\x80"]
BAD_ENDS = [rb'\x41"}', rb'\u12g4"}', b'",}', b'"} 1', b'" "a":1}', b'","a":}', b'","a":[1}}', b'"}\0']


@pytest.mark.parametrize(
    ("end", "message"),
    [(bad + b'"}', "not valid UTF-8") for bad in BAD_UTF8] + [(end, "not valid JSON") for end in BAD_ENDS],
)
def test_a_fault_in_a_long_line_is_reported_with_its_line(tmp_path, end, message):
    start = f'{{"text": "{PAD}'.encode()
    (tmp_path / "a.jsonl").write_bytes(start + b'"}\n' + start + end + b"\n")
    with pytest.raises(FormatError, match=f"line 2.*{message}"):
        list(read_records(tmp_path / "a.jsonl", encoding="utf-8"))


def test_unusual_long_lines_are_still_read(tmp_path):
    ends = ['"', '\traw"', r'\ud83d"', r'\ude42\ud83d"', '", "n": NaN', f'", "n": {2**70}', '", "n": 1.10']
    lines = [f'{{"text": "{PAD}{end}}}' for end in ends] + ["{" + " " * 500 + "}"]
    lines += [json.dumps({"ids": list(range(200)), "text": PAD})]
    (tmp_path / "a.jsonl").write_text("\n".join(lines))
    expected = [json.loads(line, strict=False) for line in lines]
    assert repr(list(read_records(tmp_path / "a.jsonl"))) == repr(expected)

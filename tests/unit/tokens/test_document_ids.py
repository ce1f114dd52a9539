"""Token files know which record each document came from."""

import pickle
from pathlib import Path
from uuid import UUID

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flakemill import BPETokenizer, TokenArray, TokenWriter, keep, read_records, write_records
from flakemill.errors import (
    FormatError,
    InvalidTypeError,
    InvalidValueError,
    MissingFileError,
    OutOfRangeError,
)
from flakemill.results.result import Result
from flakemill.tokens import document_ids
from support.loading import names_in

TOK = BPETokenizer()
RECORDS = [{"id": f"page/{number}", "text": "x" * (number % 5)} for number in range(5000)]


def written(prefix, records, **options):
    with TokenWriter(prefix, TOK, **options) as writer:
        writer.add_records(records)
    return TokenArray.open(prefix)


def reusing_one_dict():
    record = {}
    for each in RECORDS:
        record.update(each)
        yield record


def test_any_records_give_the_tokens_of_add_and_their_ids(tmp_path):
    with TokenWriter(tmp_path / "plain", TOK) as writer:
        writer.add(record["text"] for record in RECORDS)
    assert TokenArray.open(tmp_path / "plain").document_ids is None
    for suffix in "jsonl", "parquet":
        write_records(tmp_path / f"a.{suffix}", [*RECORDS, {"id": "gone", "text": "drop"}])
    streams = [
        keep(read_records(file), lambda it: it["text"] != "drop", "unwanted") for file in tmp_path.glob("a.*")
    ]
    for records in RECORDS, reusing_one_dict(), pa.Table.from_pylist(RECORDS), *streams:
        assert written(tmp_path / "t", records).document_ids == [record["id"] for record in RECORDS]
        for suffix in "bin", "idx":
            assert (tmp_path / f"t.{suffix}").read_bytes() == (tmp_path / f"plain.{suffix}").read_bytes()


ANY_ID = st.none() | st.integers(-3, 3) | st.text('1a"\n\r\u2028é', max_size=3)


@given(st.lists(st.tuples(ANY_ID, st.integers(0, 4))))
def test_ids_lead_to_positions_and_positions_to_ids(tmp_path_factory, documents):
    documents = [*documents, (2**70, 1)]
    ids, texts = [id for id, _ in documents], ["x" * length for _, length in documents]
    prefix = tmp_path_factory.getbasetemp() / "any"
    stored = written(
        prefix, [{"id": id, "text": it} for id, it in zip(ids, texts, strict=True)], append_eos=False
    )
    owners = [number for number, text in enumerate(texts) for _ in text]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(document_ids, "BLOCK_BYTES", 8)
        for tokens in stored, pickle.loads(pickle.dumps(stored)), stored[:]:
            assert list(tokens.document_ids[::-1]) == ids[::-1]
            assert [tokens.documents_in(place)[0].number for place in range(len(owners))] == owners
            spans = tokens.documents_in(1, len(owners))
            assert [span.id for span in spans for _ in range(span.start, span.stop)] == [
                ids[n] for n in owners[1:]
            ]
            for id in {*ids, "absent"} - {None}:
                expected = [(n, *tokens.offsets[n : n + 2]) for n, other in enumerate(ids) if other == id]
                assert [span[2:] for span in tokens.find_documents(id)] == expected
    assert stored.find_documents(2**70)[0].file == f"{prefix}.bin"
    assert stored[[-1, 0]].document_ids == [ids[-1], ids[0]]
    with pytest.raises(OutOfRangeError):
        stored.documents_in(len(owners))


def test_documents_without_an_id_keep_the_others_in_step(tmp_path):
    write_records(tmp_path / "a.jsonl", [{"body": "c"}, {"id": 7, "body": "d"}])
    with TokenWriter(tmp_path / "t", TOK) as writer:
        writer.add(["a", "b"])
        writer.add_records(read_records(tmp_path / "a.jsonl"), key="body")
        with pytest.raises(InvalidValueError, match=r"records\[5000\] has no field 'text'.*'body'"):
            writer.add_records(iter([*RECORDS, {"body": "e"}]))
        with pytest.raises(InvalidValueError, match=r"5,?001 has no field 'text'.*'body'"):
            writer.add_records([*RECORDS, {"body": "e"}])
        writer.add_ids([9], document_id=np.int64(8))
        writer.add_ids([9], [1], document_id=UUID(int=0))
        writer.add_ids([9])
    assert TokenArray.open(tmp_path / "t").document_ids == [None, None, None, 7, 8, str(UUID(int=0)), None]


def test_a_result_s_shards_are_one_array(tmp_path):
    written(tmp_path / "0", RECORDS[:3])
    with TokenWriter(tmp_path / "1", TOK) as writer:
        writer.add_ids([8, 9], [0, 1])
    written(tmp_path / "2", RECORDS[2:4])
    tokens = Result(tmp_path).tokens()
    assert tokens.document_ids == ["page/0", "page/1", "page/2", None, "page/2", "page/3"]
    assert (tokens[2:4].document_ids, tokens[2:4].masks.ids.tolist()) == (["page/2", None], [1, 1, 1, 0, 1])
    first, last = ("page/2", str(tmp_path / "0.bin"), 2, 3, 6), ("page/2", str(tmp_path / "2.bin"), 0, 0, 3)
    assert tokens.find_documents("page/2") == [first, last]
    assert tokens.documents_in(3, 11) == [first, (None, str(tmp_path / "1.bin"), 0, 0, 2), last]


def test_without_ids_there_is_no_file_and_an_earlier_one_goes(tmp_path):
    written(tmp_path / "t", RECORDS)
    with TokenWriter(tmp_path / "t", TOK) as writer:
        writer.add_records([{"text": "a"}])
        for records, words in (
            (["a"], "not a dict"),
            ([*RECORDS, {"id": 1.5, "text": ""}], "text or an integer"),
        ):
            with pytest.raises(InvalidTypeError, match=words):
                writer.add_records(records)
    assert names_in(tmp_path) == ["t.bin", "t.idx", "t.meta.json"]
    with pytest.raises(InvalidValueError, match="add_records"):
        TokenArray.open(tmp_path / "t").find_documents("a")


def test_a_lost_or_damaged_file_of_ids_troubles_only_those_who_ask_for_them(tmp_path):
    written(tmp_path / "t", RECORDS)
    file = Path(tmp_path / "t.ids")
    content = file.read_bytes()
    for damaged in (
        content[:-9],
        content.replace(b'"page/2500"\n', b""),
        content.replace(b'/2500"', b"/2500\xff"),
    ):
        file.write_bytes(damaged)
        with pytest.raises(FormatError, match=r"t\.ids is damaged"):
            list(TokenArray.open(tmp_path / "t").document_ids)
    file.unlink()
    part = TokenArray.open(tmp_path / "t")[1:3]
    assert TOK.decode(part[0]) == "x</s>"
    with pytest.raises(MissingFileError, match=r"t\.ids"):
        part.document_ids[0]

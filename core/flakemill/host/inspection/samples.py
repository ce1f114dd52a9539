"""A few records as text, cut into tokens where there is a tokenizer."""

import codecs
import unicodedata
from itertools import islice
from typing import Any

from flakemill.formats.names import Record
from flakemill.host.inspection import value_text
from flakemill.host.inspection.categories import label_of
from flakemill.host.inspection.thumbnails import picture_of
from flakemill.results.contents import MASK, Ids, RowSource, with_ids
from flakemill.tokenizers import BaseTokenizer
from flakemill.tokenizers.inspection import token_bytes

_TOKENS = 160
_CHARACTERS = 600
_FIELDS = 12
_JOINER = "\u200d"
_VIRAMA = 9  # the combining class of the sign that joins two consonants in India's scripts


def samples(
    table: RowSource, tokenizer: BaseTokenizer | None, count: int, labels: dict[str, list[str]]
) -> list[dict[str, Any]]:
    """Evenly spaced rows, or the first ones of a file that has to be read in order."""
    if table.length is None:
        chosen = {index: with_ids(record) for index, (_, record) in enumerate(islice(table.records(), count))}
    else:
        count = min(count, table.length)
        chosen = {(index := step * table.length // count): table.row(index) for step in range(count)}
    return [
        {
            "unit": table.unit,
            "number": table.number(index),
            "fields": _fields(record, table, tokenizer, labels),
        }
        for index, record in chosen.items()
    ]


def _fields(
    record: Record, table: RowSource, tokenizer: BaseTokenizer | None, labels: dict[str, list[str]]
) -> list[dict[str, Any]]:
    mask = record.pop(MASK, None) if table.unit == "document" else None
    return [
        {"name": str(name), **_field(value, tokenizer, mask, labels.get(name, []))}
        for name, value in islice(record.items(), _FIELDS)
    ]


def _field(value: Any, tokenizer: BaseTokenizer | None, mask: Any, labels: list[str]) -> dict[str, Any]:
    if picture := picture_of(value):
        return picture | {"is_text": False}
    if (label := label_of(value, labels)) is not None:
        return {"text": f"{label} ({value})", "is_text": False}
    if not isinstance(value, Ids):
        text = value_text.as_text(value)
        return {"text": value_text.clipped(text, width=_CHARACTERS), "is_text": isinstance(value, str)}
    head = Ids([int(id_) for id_ in value.array[:_TOKENS]])
    cut = "…" if len(value.array) > _TOKENS else ""
    decoded = value_text.decoded(head, tokenizer)
    if tokenizer is None or decoded is None:
        return {"text": " ".join(map(str, head.array)) + cut, "is_text": False, "tokens": len(value.array)}
    return {
        "text": (decoded.rstrip("\ufffd") if cut else decoded) + cut,
        "is_text": True,
        "tokens": len(value.array),
        "pieces": pieces(head.array, tokenizer, mask, complete=not cut),
    }


def pieces(ids: list[int], tokenizer: BaseTokenizer, mask: Any = None, *, complete: bool = True) -> list[Any]:
    """The tokens' texts. Tokens that share a character, or what is drawn as one, make one piece."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    whole: list[dict[str, Any]] = []
    for position, id_ in enumerate(ids):
        if not decoder.getstate()[0]:
            whole.append({"text": "", "ids": [], "trained": None if mask is None else bool(mask[position])})
        whole[-1]["text"] += decoder.decode(
            token_bytes(tokenizer, id_), complete and position == len(ids) - 1
        )
        whole[-1]["ids"].append(id_)
    merged: list[dict[str, Any]] = []
    for piece in whole:
        if merged and _drawn_together(merged[-1]["text"], piece["text"]):
            merged[-1]["text"] += piece["text"]
            merged[-1]["ids"] += piece["ids"]
        else:
            merged.append(piece)
    for piece in merged:
        piece["special"] = not tokenizer.decode(piece["ids"], skip_special_tokens=True)
    return merged


def _drawn_together(before: str, after: str) -> bool:
    if not before or not after:
        return True
    last, first = before[-1], after[0]
    flag_letters = len(before) - len(before.rstrip("".join(map(chr, range(0x1F1E6, 0x1F200)))))
    return (
        unicodedata.category(first).startswith("M")
        or _JOINER in (last, first)
        or unicodedata.combining(last) == _VIRAMA
        or "\U0001f3fb" <= first <= "\U0001f3ff"  # skin tones
        or "\U000e0020" <= first <= "\U000e007f"  # the tags of regional flags
        or ("\U0001f1e6" <= first <= "\U0001f1ff" and flag_letters % 2 == 1)
        or (last == "\u0644" and first in "\u0622\u0623\u0625\u0627")  # Arabic's lam and alef
    )

"""Reads and checks the parts of a tokenizer.json that every kind of model has."""

import reprlib
from typing import Any

from flakemill._arguments import checked_text
from flakemill.errors import FormatError
from flakemill.tokenizers.engines.added import AddedToken
from flakemill.tokenizers.engines.interface import Frame
from flakemill.tokenizers.engines.named_pieces import merged_name
from flakemill.tokenizers.files.spec import OUR_KEY, Spec, parse_json

MAX_IDS = 1 << 24
COMPONENTS = ("normalizer", "pre_tokenizer", "post_processor", "decoder")
PART_TYPES: dict[str, type] = {"added_tokens": list, **dict.fromkeys(COMPONENTS, dict)}


def parse(data: bytes) -> Spec:
    """The file's content, less whatever would cut or pad a document, or make its ids random."""
    spec = parse_json(data)
    if not isinstance(spec.get("model"), dict) or not isinstance(spec["model"].get("vocab"), dict | list):
        raise FormatError("it has no model.vocab, so it is not a tokenizer.json of Hugging Face's")
    for key, kind in PART_TYPES.items():
        if spec.get(key) is not None and not isinstance(spec[key], kind):
            raise FormatError(f"{key} should be a {kind.__name__}, not {reprlib.repr(spec[key])}")
    spec["padding"] = spec["truncation"] = None
    model = spec["model"]
    if "dropout" in model:
        model["dropout"] = None
    if "merges" in model:  # older files have "left right" for each pair
        model["merges"] = [
            merge.split(" ") if isinstance(merge, str) else merge
            for merge in model["merges"]
            if not (isinstance(merge, str) and merge.startswith("#version"))
        ]
    return spec


def without_our_key(spec: Spec) -> Spec:
    return {**spec, "model": {key: value for key, value in spec["model"].items() if key != OUR_KEY}}


def steps_of(spec: Spec, component: str) -> list[Spec]:
    """The steps of the normalizer, the pre_tokenizer or the decoder, out of any sequences that hold them."""

    def flat(step: Spec) -> list[Spec]:
        inner = step[component.replace("_", "") + "s"] if step.get("type") == "Sequence" else None
        return [step] if inner is None else [found for item in inner for found in flat(item)]

    return [] if spec.get(component) is None else flat(spec[component])


def checked_id(value: object, owner: str) -> int:
    if type(value) is not int or not 0 <= value < MAX_IDS:
        raise FormatError(f"{owner} has the id {reprlib.repr(value)}; ids run from 0 to {MAX_IDS - 1:,}")
    return value


def names_by_id(model: Spec) -> dict[int, str]:
    vocab = model["vocab"]
    if isinstance(vocab, list):  # Unigram's, of (token, score)
        return {id_: checked_text(entry[0], f"model.vocab[{id_}]") for id_, entry in enumerate(vocab)}
    names: dict[int, str] = {}
    for name, id_ in vocab.items():
        if names.setdefault(checked_id(id_, f"the token {name!r}"), name) != name:
            raise FormatError(f"the tokens {names[id_]!r} and {name!r} both have the id {id_}")
    return names


def merge_rows(model: Spec) -> list[tuple[int, int, int]]:
    """The (left, right, result) ids of each merge."""
    vocab, rows = model["vocab"], []
    for rank, merge in enumerate(model.get("merges", ())):
        match merge:
            case [str(left), str(right)]:
                try:
                    rows.append((vocab[left], vocab[right], vocab[merged_name(model, left, right)]))
                except KeyError as error:
                    raise FormatError(f"merge {rank} needs {error}, which is not in model.vocab") from None
            case _:
                raise FormatError(f"merge {rank} should be two tokens, not {reprlib.repr(merge)}")
    return rows


def added_tokens(spec: Spec) -> list[AddedToken]:
    import msgspec

    try:
        tokens = msgspec.convert(spec.get("added_tokens") or [], list[AddedToken])
    except msgspec.ValidationError as error:
        raise FormatError(str(error).replace("`$", "`added_tokens")) from None
    contents: dict[int, str] = {}
    ids: dict[str, int] = {}
    for index, token in enumerate(tokens):
        content = checked_text(token.content, f"added_tokens[{index}].content")
        id_ = checked_id(token.id, f"the added token {content!r}")
        if contents.setdefault(id_, content) != content:
            raise FormatError(f"the added tokens {contents[id_]!r} and {content!r} both have the id {id_}")
        if ids.setdefault(content, id_) != id_:
            raise FormatError(f"the added token {content!r} has two ids, {ids[content]} and {id_}")
    return tokens


def check_added_tokens(added: list[AddedToken], names: dict[int, str]) -> None:
    """An added token is new, or else has the id that the model gives it."""
    known = set(names.values())
    for token in added:
        if token.id in names and names[token.id] != token.content:
            raise FormatError(
                f"the added token {token.content!r} has the id of {names[token.id]!r}, {token.id}"
            )
        if token.id not in names and token.content in known:
            raise FormatError(
                f"the added token {token.content!r} has another id in model.vocab than {token.id}"
            )


def frame_of(processor: Any) -> Frame:
    """What a post-processor puts around a single text."""
    match processor:
        case None | {"type": "ByteLevel"}:  # which only adjusts offsets
            return Frame()
        case {"type": "RobertaProcessing" | "BertProcessing", "cls": [_, first], "sep": [_, last]}:
            return Frame((first,), (last,))
        case {"type": "Sequence", "processors": list(steps)}:
            frames = [frame for frame in map(frame_of, steps) if frame != Frame()]
            if len(frames) <= 1:
                return frames[0] if frames else Frame()
        case {"type": "TemplateProcessing", "single": list(pieces)}:
            sides: list[list[int]] = [[]]
            for piece in pieces:
                if "Sequence" in piece or "seq" in piece:
                    sides.append([])
                elif "ids" in piece:  # as tokenizers 1.0 writes it
                    sides[-1] += piece["ids"]
                else:
                    sides[-1] += processor["special_tokens"][piece["SpecialToken"]["id"]]["ids"]
            if len(sides) == 2:
                return Frame(*map(tuple, sides))
    raise FormatError(f"its post_processor is not one that puts ids around a text: {reprlib.repr(processor)}")

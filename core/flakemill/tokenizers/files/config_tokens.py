"""Tokens that the files beside a tokenizer.json add to it, numbered as transformers numbers them."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from flakemill._arguments import checked_text
from flakemill._warnings import warn
from flakemill.tokenizers.engines.interface import Engine
from flakemill.tokenizers.files.spec import Spec, blaming, parse_json, read_file

CONFIG_FILES = ("special_tokens_map.json", "tokenizer_config.json")
ROLES = ("bos", "eos", "unk", "sep", "pad", "cls", "mask")
FLAGS = ("special", "normalized", "lstrip", "rstrip", "single_word")


def config_beside(file: Path, names: Sequence[str] = CONFIG_FILES) -> Spec:
    """The keys of those files that are there. A later file overrules an earlier one."""
    config: Spec = {}
    for path in filter(Path.is_file, map(file.with_name, names)):
        with blaming(path):
            config |= parse_json(read_file(path))
    return config


def token_entry(given: Any, *, special: bool = True) -> Spec:
    """An item of `added_tokens`, less its id, for a token that is given by its text or with its flags."""
    given = given if isinstance(given, dict) else {"content": given}
    flags = dict.fromkeys(FLAGS, False) | {
        "special": special,
        "normalized": not given.get("special", special),
    }
    content = checked_text(given["content"], "an added token")
    return {"content": content} | {flag: bool(given.get(flag, flags[flag])) for flag in FLAGS}


def named_tokens(config: Spec) -> list[Spec]:
    """The special tokens that the configuration gives without ids."""
    roles = filter(None, (config.get(f"{role}_token") for role in ROLES))
    listed = config.get("extra_special_tokens") or config.get("additional_special_tokens") or []
    further = listed.values() if isinstance(listed, dict) else listed
    return [token_entry(given) | {"special": True} for given in (*roles, *further)]


def numbered_tokens(file: Path, config: Spec) -> list[tuple[int, Spec]]:
    """Older folders have added_tokens.json in place of `added_tokens_decoder`."""
    special = {token["content"] for token in named_tokens(config)}
    listed = config.get("added_tokens_decoder")
    if listed is None:
        listed = {id_: name for name, id_ in config_beside(file, ["added_tokens.json"]).items()}
    entries = {
        int(id_): token_entry(given, special=isinstance(given, str) and given in special)
        for id_, given in listed.items()
    }
    return [
        (id_, entry | {"special": entry["special"] or entry["content"] in special})
        for id_, entry in sorted(entries.items())
    ]


def _id_in(engine: Engine, name: str) -> int | None:
    """A byte-level vocabulary has a token for " " too, but not under that name."""
    id_ = engine.token_id(name)
    return id_ if id_ is not None and engine.token_name(id_) == name else None


def missing_from(engine: Engine, file: Path) -> list[Spec]:
    """The items that the file's `added_tokens` lack. The folder's files speak only of its own tokenizer."""
    if file.name not in ("tokenizer.json", "vocab.json"):
        return []
    config, source = config_beside(file), file.with_name(CONFIG_FILES[-1])
    missing: dict[str, Spec] = {}
    next_id = engine.id_limit
    with blaming(source):
        wanted: list[tuple[int | None, Spec]] = [*numbered_tokens(file, config)]
        known = {token["content"] for _, token in wanted} | engine.added.tokens.keys()
        # Without an id of its own, a token gets one only if the model has none for it.
        named = [token for token in named_tokens(config) if token["content"] not in known]
        wanted += [(None, token) for token in named if _id_in(engine, token["content"]) is None]
    for given_id, token in wanted:
        name = token["content"]
        if not name or name in engine.added.tokens or name in missing:
            continue
        if (id_ := _id_in(engine, name)) is None:
            id_, next_id = next_id, next_id + 1
        if given_id not in (None, id_):
            warn(f"{source} gives {name!r} the id {given_id}, but it gets {id_}, as it does in transformers")
        missing[name] = {"id": id_, **token}
    return list(missing.values())


def with_tokens(data: bytes, tokens: list[Spec]) -> bytes:
    spec = parse_json(data)
    return json.dumps(spec | {"added_tokens": [*(spec.get("added_tokens") or ()), *tokens]}).encode()

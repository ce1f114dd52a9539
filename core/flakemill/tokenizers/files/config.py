"""Which tokens are bos, eos, pad and unk, and the chat template: all that tokenizer.json does not hold."""

import os
from pathlib import Path
from typing import Any

from flakemill._arguments import checked_text
from flakemill._files import StrPath, write_json
from flakemill.errors import FormatError
from flakemill.tokenizers.engines.interface import Engine
from flakemill.tokenizers.files import template_files
from flakemill.tokenizers.files.config_tokens import CONFIG_FILES
from flakemill.tokenizers.files.spec import OUR_KEY, Settings, Spec, blaming, parse_json, read_file

Config = dict[str, Any]

USUAL_NAMES = {
    "bos": ("<s>", "<bos>", "<|begin_of_text|>", "<|startoftext|>", "[BOS]"),
    "eos": ("</s>", "<eos>", "<|end_of_text|>", "<|endoftext|>", "[EOS]"),
    "pad": ("<pad>", "[PAD]", "<|pad|>", "<|padding|>"),
    "unk": ("<unk>", "[UNK]"),
}
# Keys of a configuration with which transformers overrules a part of tokenizer.json.
_RULES = {
    "do_lower_case": ("normalizer", "BertNormalizer", "lowercase"),
    "strip_accents": ("normalizer", "BertNormalizer", "strip_accents"),
    "tokenize_chinese_chars": ("normalizer", "BertNormalizer", "handle_chinese_chars"),
    "add_prefix_space": ("pre_tokenizer", "ByteLevel", "add_prefix_space"),
}


def inferred(spec: Spec, engine: Engine) -> Settings:
    """What the file alone says. Older models, such as GPT-2 and BERT, name these tokens nowhere else."""
    special, model = engine.special.tokens, spec["model"]
    roles: dict[str, Any] = {
        role: next((special[name].id for name in names if name in special), None)
        for role, names in USUAL_NAMES.items()
    }
    if list(special) == ["<|endoftext|>"]:  # GPT-2's one special token serves for all but padding
        roles["bos"] = roles["unk"] = roles["eos"]
    if model.get("unk_token"):
        roles["unk"] = engine.token_id(model["unk_token"])
    elif model.get("unk_id") is not None:
        roles["unk"] = model["unk_id"]
    return Settings(**roles)


def updated(settings: Settings, config: Config, engine: Engine) -> Settings:
    """Apply the keys of a tokenizer_config.json. One that is null says that the model has no such token."""
    changes: dict[str, Any] = {}
    for role in USUAL_NAMES:
        if (key := f"{role}_token") in config:
            name = config[key]["content"] if isinstance(config[key], dict) else config[key]
            changes[role] = engine.token_id(checked_text(name, key)) if name else None
            if name and changes[role] is None:
                raise FormatError(f"{key} is {name!r}, which is not in the vocabulary; correct or remove it")
    return template_files.with_templates(settings._replace(**changes), config.get("chat_template"))


def read_settings(file: Path, spec: Spec, engine: Engine) -> Settings:
    """Each source overrules the ones before it."""
    with blaming(file):
        ours = spec["model"].get(OUR_KEY, {"version": 1})
        if ours["version"] != 1:
            raise FormatError(
                f"model.{OUR_KEY} has the unknown version {ours['version']!r}; upgrade flakemill"
            )
        settings = updated(inferred(spec, engine), spec.get("role_to_token") or {}, engine)
        settings = updated(settings, ours, engine)
        settings = template_files.with_named(settings, ours.get("named_templates"))
    for path in map(file.with_name, CONFIG_FILES):
        if path.is_file():
            with blaming(path):
                settings = updated(settings, config := parse_json(read_file(path)), engine)
                if file.name == "tokenizer.json":
                    _require_same_rules(spec, config)
    return template_files.with_template_files(settings, file.parent)


def _require_same_rules(spec: Spec, config: Config) -> None:
    for key, (part, kind, field) in _RULES.items():
        own = spec.get(part) or {}
        if own.get("type") == kind and config.get(key) not in (None, own.get(field)):
            raise FormatError(
                f"it sets {key}={config[key]!r}, against tokenizer.json, so the model's ids are in doubt. "
                f"Remove the key to follow tokenizer.json, or set {part}.{field} there to follow the key"
            )


def token_names(settings: Settings, engine: Engine) -> dict[str, str | None]:
    ids = {role: getattr(settings, role) for role in USUAL_NAMES}
    return {f"{role}_token": None if id_ is None else engine.token_name(id_) for role, id_ in ids.items()}


def save(path: StrPath, spec: Spec, engine: Engine, settings: Settings) -> None:
    config: Config = dict(token_names(settings, engine))
    if settings.chat_template is not None:
        config["chat_template"] = settings.chat_template
    if settings != inferred(spec, engine):
        # So that the one file is enough. Hugging Face's libraries pass over unknown keys here, and only here.
        named = {"named_templates": dict(settings.named_templates)} if settings.named_templates else {}
        spec = {**spec, "model": {**spec["model"], OUR_KEY: {"version": 1, **config, **named}}}

    target = Path(path)
    named_like_a_folder = not target.suffix or os.fspath(path).endswith(os.sep)
    if not (target.is_dir() if target.exists() else named_like_a_folder):
        write_json(target, spec, ensure_ascii=False)
        return
    if template_files.all_templates(settings):
        config["chat_template"] = template_files.config_value(settings)
    template_files.refuse_overruling_files(settings, target)
    write_json(target / "tokenizer.json", spec, ensure_ascii=False)
    general = {"tokenizer_class": "PreTrainedTokenizerFast", "clean_up_tokenization_spaces": False}
    write_json(target / "tokenizer_config.json", general | config, ensure_ascii=False)

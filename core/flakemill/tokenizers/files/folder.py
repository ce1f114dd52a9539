"""Finds the tokenizer in a model's folder, and makes a tokenizer.json of its files where there is none."""

import json
import os
from pathlib import Path

from flakemill._files import StrPath
from flakemill.errors import FormatError, InvalidTypeError, MissingFileError
from flakemill.tokenizers._native.alphabet import unspell
from flakemill.tokenizers.engines import patterns
from flakemill.tokenizers.files.config import USUAL_NAMES
from flakemill.tokenizers.files.config_tokens import config_beside, named_tokens, numbered_tokens, token_entry
from flakemill.tokenizers.files.spec import Spec, blaming, own_spec, parse_json, read_file

VOCABULARY, MERGES = "vocab.json", "merges.txt"
OTHER_FORMATS = {
    ".model": "a SentencePiece model or a list of tiktoken's ranks",
    ".tiktoken": "a list of tiktoken's ranks",
    "vocab.txt": "WordPiece's vocabulary without its rules",
    VOCABULARY: f"a vocabulary without its {MERGES}",
    MERGES: f"a list of merges without its {VOCABULARY}",
}
# vocab.json does not say how text is split. These models' rules are known, by tokenizer class or model type.
FAMILIES = {
    **dict.fromkeys(["gpt2", "gpt_neo", "gptj", "gpt_bigcode"], "gpt2"),
    **dict.fromkeys(["roberta", "bart", "longformer", "led"], "roberta"),
    **dict.fromkeys(["qwen2", "qwen2_moe", "qwen3", "qwen3_moe"], "qwen2"),
}


def _conversion(file: Path) -> str:
    folder = os.fspath(file.parent)
    advice = (
        "Convert it to a tokenizer.json with transformers, in the folder with the model's configuration: "
        f"AutoTokenizer.from_pretrained({folder!r}).save_pretrained('converted')"
    )
    if file.suffix == ".tiktoken":
        advice += (
            ". For the ranks alone, use transformers.convert_slow_tokenizer.TikTokenConverter("
            f"{os.fspath(file)!r}, pattern=...).converted().save('tokenizer.json'), with the model's pattern"
        )
    return advice


def _other_format(file: Path) -> str | None:
    return OTHER_FORMATS.get(file.name) or OTHER_FORMATS.get(file.suffix)


def _is_tokenizer_json(file: Path) -> bool:
    """`save` writes one under whatever name it is given."""
    try:
        return isinstance(parse_json(read_file(file)).get("model"), dict)
    except (FormatError, RecursionError):
        return False


def read_tokenizer(path: StrPath) -> tuple[Path, bytes]:
    """The file that `path` leads to, and the tokenizer.json that it is or stands for."""
    if not isinstance(path, str | os.PathLike):
        raise InvalidTypeError(f"Tokenizer takes a path, or vocab_size= by name, not {type(path).__name__}")
    is_folder = Path(path).is_dir()
    file = Path(path, "tokenizer.json") if is_folder else Path(path)
    found = [file] if file.is_file() else sorted(Path(path).iterdir()) if is_folder else []
    if others := [
        one for one in found if _other_format(one) and one.is_file() and not _is_tokenizer_json(one)
    ]:
        vocabulary, merges = file.with_name(VOCABULARY), file.with_name(MERGES)
        if vocabulary.is_file() and merges.is_file() and {vocabulary, merges}.intersection(others):
            return vocabulary, json.dumps(_assembled(vocabulary, merges)).encode()
        raise (MissingFileError if is_folder else FormatError)(
            f"cannot load {others[0]}: it is {_other_format(others[0])}. {_conversion(others[0])}"
        )
    if not file.is_file():
        raise MissingFileError(
            f"there is no file {file}; Tokenizer takes a tokenizer.json or a folder that holds one, and "
            "downloads nothing"
        )
    with blaming(file):
        return file, read_file(file)


def _family(file: Path, config: Spec, vocab: Spec) -> str:
    model = config_beside(file, ["config.json"])
    name = str(
        config.get("tokenizer_class") or model.get("tokenizer_class") or model.get("model_type") or "GPT2"
    )
    family = FAMILIES.get(name.removesuffix("Fast").removesuffix("Tokenizer").lower())
    if family is None:
        raise FormatError(f"the way in which {name} splits text is not known here. {_conversion(file)}")
    if any(token.endswith("</w>") for token in vocab) or not any(unspell(token) == b" " for token in vocab):
        raise FormatError(f"it is not a byte-level vocabulary such as GPT-2's. {_conversion(file)}")
    return family


def _assembled(file: Path, merges_file: Path) -> Spec:
    """What transformers makes of the two files, but for the tokens that the configuration adds."""
    with blaming(merges_file):
        lines = read_file(merges_file).decode("utf-8-sig").splitlines()
        merges = [line.split(" ") for line in lines if line and not line.startswith("#version")]
    config = config_beside(file)
    with blaming(file):
        vocab = parse_json(read_file(file))
        family = _family(file, config, vocab)
        steps = patterns.pre_tokenizer("qwen2" if family == "qwen2" else "gpt2")
        if config.get("add_prefix_space"):
            steps.get("pretokenizers", [steps])[-1]["add_prefix_space"] = True
        model = {"type": "BPE", "vocab": vocab, "merges": merges}
        spec = own_spec([], steps, model, patterns.byte_level(use_regex=True))
        spec["normalizer"] = {"type": "NFC"} if family == "qwen2" else None

        # A token with a usual name is special if no merge makes it.
        usual = {"<mask>", *(name for names in USUAL_NAMES.values() for name in names)}
        special = {name: token_entry(name) for name in usual - set(map("".join, merges))}
        special |= {token["content"]: token for token in named_tokens(config)}
        special |= {token["content"]: token for _, token in numbered_tokens(file, config)}
        spec["added_tokens"] = [
            {"id": id_, **special[name]} for name, id_ in vocab.items() if name in special
        ]
        spec["post_processor"] = _post_processor(family, config, vocab)
    return spec


def _post_processor(family: str, config: Spec, vocab: Spec) -> Spec | None:
    def token(role: str, default: str) -> tuple[str, int]:
        name = token_entry(config.get(f"{role}_token") or default)["content"]
        return name, vocab[name]

    if family == "roberta":
        return {
            "type": "RobertaProcessing",
            "cls": token("cls", "<s>"),
            "sep": token("sep", "</s>"),
            "trim_offsets": True,
            "add_prefix_space": False,
        }
    sides = {
        side: [token(side, "<|endoftext|>")] if config.get(f"add_{side}_token") else []
        for side in ("bos", "eos")
    }
    if not any(sides.values()):
        return None
    before, after = (
        [{"SpecialToken": {"id": name, "type_id": 0}} for name, _ in side] for side in sides.values()
    )
    one, other = ([*before, {"Sequence": {"id": name, "type_id": 0}}, *after] for name in "AB")
    tokens = {name: {"id": name, "ids": [id_], "tokens": [name]} for name, id_ in sides["bos"] + sides["eos"]}
    return {"type": "TemplateProcessing", "single": one, "pair": one + other, "special_tokens": tokens}

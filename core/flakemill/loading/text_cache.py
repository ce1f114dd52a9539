"""Tokenizes text once, into the user's cache folder."""

from contextlib import suppress
from pathlib import Path

from flakemill._files import cache_folder
from flakemill.errors import FormatError, InvalidValueError, MissingFileError
from flakemill.loading.identity import combined, file_digest, file_stamp
from flakemill.loading.texts import Texts
from flakemill.tokens import TokenWriter
from flakemill.tokens.encoding import Encoder, eos_to_append
from flakemill.tokens.files import Pair, read_pair

# Raise this when the same files and tokenizer would give other token files.
CACHE_VERSION = 2


def tokenized(texts: Texts, tokenizer: Encoder, cache: Path | None) -> Pair:
    """The token files of `texts`. Of processes that start together, one writes and the others wait."""
    eos_to_append(tokenizer, "write token files with TokenWriter(..., append_eos=False), and open those")
    stamps = [file_stamp(file) for file in texts.files]
    digests = [file_digest(file, cache) for file in texts.files]
    key = combined(
        CACHE_VERSION, tokenizer.fingerprint, texts.field, texts.encoding, *texts.formats, *digests
    )
    prefix = (cache or cache_folder()) / "tokens" / key
    with suppress(MissingFileError, FormatError):  # a damaged entry is made again
        return read_pair(prefix)

    from filelock import FileLock  # it loads asyncio, which those who only read need not wait for

    try:
        lock = FileLock(prefix.with_suffix(".lock")).acquire()
    except OSError as error:
        raise InvalidValueError(
            f"the tokens cannot be cached in {prefix.parent} ({error.strerror}); "
            "pass cache_dir=, or set XDG_CACHE_HOME, to a folder that you can write to"
        ) from None
    with lock:
        with suppress(MissingFileError, FormatError):
            return read_pair(prefix)
        with TokenWriter(prefix, tokenizer) as writer:
            writer.add_records(
                {"text": text, "id": id_ if isinstance(id_, str) or type(id_) is int else None}
                for number in range(len(texts.files))
                for _, text, id_ in texts.read(number)
            )
            for file, stamp in zip(texts.files, stamps, strict=True):
                if file_stamp(file) != stamp:
                    raise FormatError(
                        f"{file} changed while it was being read; try again once it is complete"
                    )
        return read_pair(prefix)

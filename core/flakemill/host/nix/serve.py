"""Talking to `nix-store --serve`, as Nix does to a remote builder.

One process does all of a task's work on the store. And it builds a derivation that is not in the store, so
a worker needs none of the derivations and sources behind its inputs.
"""

import subprocess
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from typing import IO, cast

from msgspec import Struct

from flakemill.host.nix import derivations, programs

_GREETING, _VERSION = 0x390C9DEB, 0x207
_PATH_INFOS, _DUMP, _CLOSURE, _BUILD, _ADD = 2, 3, 7, 8, 9
_BUILT, _BUILDER_FAILED = (0, 1, 2), (3, 5)
_LOG_LINES = 60
CHUNK = 1 << 20

Value = int | str | Sequence[str]


class PathInfo(Struct, kw_only=True):
    path: str
    references: list[str]
    nar_hash: str
    nar_size: int
    content_address: str = ""
    signatures: list[str] = []


class BuilderError(programs.NixError):
    """A derivation's own commands failed, as they would again."""


def encoded(*values: Value | bytes) -> bytes:
    """In the notation of this protocol and of Nix's archives. Text has a byte for each character."""
    parts = []
    for value in values:
        if isinstance(value, int):
            parts.append(value.to_bytes(8, "little"))
        elif isinstance(value, str | bytes):
            data = value.encode("latin-1") if isinstance(value, str) else value
            parts += [encoded(len(data)), data, bytes(-len(data) % 8)]
        else:
            parts.append(encoded(len(value), *value))
    return b"".join(parts)


class Reader:
    """The reverse of `encoded`. It raises EOFError where the stream ends early."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream

    def chunks(self, size: int) -> Iterator[bytes]:
        while size:
            if not (chunk := self._stream.read(min(size, CHUNK))):
                raise EOFError
            size -= len(chunk)
            yield chunk

    def number(self) -> int:
        return int.from_bytes(b"".join(self.chunks(8)), "little")

    def data(self) -> bytes:
        size = self.number()
        return b"".join(self.chunks(size + -size % 8))[:size]

    def text(self) -> str:
        return self.data().decode("latin-1")

    def texts(self) -> list[str]:
        return [self.text() for _ in range(self.number())]


class Store:
    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        self._requests = cast(IO[bytes], process.stdin)
        self._answers = Reader(cast(IO[bytes], process.stdout))
        self._send(_GREETING, _VERSION)
        self._answers.number(), self._answers.number()

    def _send(self, *values: Value, then: Iterable[bytes] = ()) -> None:
        self._requests.writelines(chain([encoded(*values)], then))
        self._requests.flush()

    def closure(self, paths: Iterable[str]) -> set[str]:
        self._send(_CLOSURE, 0, list(paths))
        return set(self._answers.texts())

    def infos(self, paths: Iterable[str]) -> dict[str, PathInfo]:
        """Of those paths that the store holds."""
        self._send(_PATH_INFOS, list(paths))
        read, found = self._answers, {}
        while path := read.text():
            _deriver, references, _download_size = read.text(), read.texts(), read.number()
            found[path] = PathInfo(
                path=path,
                references=references,
                nar_size=read.number(),
                nar_hash=read.text(),
                content_address=read.text(),
                signatures=read.texts(),
            )
        return found

    def dump(self, info: PathInfo) -> Iterator[bytes]:
        """The path's archive. Read it to its end."""
        self._send(_DUMP, info.path)
        return self._answers.chunks(info.nar_size)

    def add(self, info: PathInfo, archive: Iterable[bytes]) -> None:
        """Nix refuses an archive with another hash, and a path whose references it lacks."""
        described = info.path, "", info.nar_hash, info.references, 0, info.nar_size, 0, info.signatures
        self._send(_ADD, *described, info.content_address, then=archive)
        self._answers.number()

    def build(self, derivation: str, text: str, inputs: Sequence[str]) -> None:
        """`text` is what the derivation's file holds, and `inputs` are all the paths that it takes."""
        outputs, _, _, system, builder, arguments, variables = derivations.fields(text)
        program: list[Value] = [inputs, system, builder, arguments, len(variables), *chain(*variables)]
        self._send(
            _BUILD,
            derivation,
            len(outputs),
            *chain(*outputs),
            *program,
            *[0] * 6,  # no limits on silence, time or the log, no repeats, and no keeping of a failed build
        )
        status, message = self._answers.number(), programs.plain(self._answers.text())
        for _ in range(4):  # counts and times
            self._answers.number()
        for _ in range(2 * self._answers.number()):  # each output, with a description
            self._answers.text()
        if status not in _BUILT:
            is_own = status in _BUILDER_FAILED and "due to signal" not in message
            raise (BuilderError if is_own else programs.NixError)(message)


@contextmanager
def opened(*flags: str) -> Iterator[Store]:
    """The store in use. A NixError that leaves the block has the end of the log as its note."""
    command, pipe = programs.command("nix-store", "--serve", "--write", *flags), subprocess.PIPE
    process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe)
    log: deque[bytes] = deque(maxlen=_LOG_LINES)
    listener = threading.Thread(target=log.extend, args=[process.stderr], daemon=True)
    listener.start()

    def end() -> str:
        for stream in process.stdin, process.stdout:  # which also stops a build
            with suppress(BrokenPipeError):
                cast(IO[bytes], stream).close()
        process.wait()
        listener.join()
        return programs.plain(b"".join(log).decode(errors="replace")).rstrip()

    try:
        yield Store(process)
    except (BrokenPipeError, EOFError):
        raise programs.NixError(end() or "Nix stopped without a message. It may have been killed.") from None
    except programs.NixError as error:
        error.add_note(end())
        raise
    finally:
        end()

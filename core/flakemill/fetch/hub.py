"""A repository on the Hugging Face Hub, seen at one commit."""

import hashlib
import logging
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from huggingface_hub import HfApi, RepoFile, constants, get_session, get_token
from huggingface_hub.utils.tqdm import tqdm

from flakemill._files import sha256_of
from flakemill.errors import FetchError
from flakemill.fetch.globs import select
from flakemill.fetch.transfer import Client, StatusError, UnavailableError, named_failures, without_secrets

_TOKEN_ADVICE = "Set HF_TOKEN, or run `hf auth login`."
_DAEMON_ADVICE = (
    "A fetch inside Nix sees the environment of the Nix daemon, not that of your shell. "
    "Set HF_TOKEN and run `flakemill build`, which fetches as you."
)


def hub_endpoint() -> str:
    return (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")


def hub_token() -> str | None:
    return None if constants.HF_HUB_DISABLE_IMPLICIT_TOKEN else get_token()


class UnknownRevisionError(FetchError):
    """The repository is there, and the revision is not."""


@dataclass(frozen=True)
class ListedFile:
    """A file in the listing. A large one has a SHA-256 there, a small one only its Git blob hash."""

    path: str
    size: int
    sha256: str | None
    blob: str | None

    def describes(self, file: Path) -> bool:
        if file.stat().st_size != self.size:
            return False
        if self.sha256:
            return sha256_of(file) == self.sha256
        if not self.blob:
            return True
        header = b"blob %d\0" % self.size
        with file.open("rb") as content:
            digest = hashlib.file_digest(content, lambda: hashlib.sha1(header, usedforsecurity=False))
        return digest.hexdigest() == self.blob


class Repository:
    """Asks the Hub only for what is used, and for that once."""

    def __init__(self, client: Client, kind: str, name: str, rev: str) -> None:
        self.kind, self.name, self.rev = kind, name, rev
        self._client = client
        self._api = HfApi(hub_endpoint(), library_name="flakemill")
        self._url = f"{self._api.endpoint}/{kind}s/{name}"

    @cached_property
    def commit(self) -> str:
        ask = partial(self._api.repo_info, self.name, repo_type=self.kind, revision=self.rev, timeout=30)
        fields: Any = ["sha"]  # or it lists every file as well
        with self._explained():
            commit = _hex(self._client.retry(self._url, lambda: ask(expand=fields)).sha, 40)
        if commit is None or _hex(self.rev, 40) not in (None, commit):
            raise UnavailableError(f"the Hub named commit {commit} for {self.rev}. Check HF_ENDPOINT.")
        return commit

    @cached_property
    def entries(self) -> dict[str, ListedFile]:
        """Every file, by path and in order."""
        tree = self._api.list_repo_tree(self.name, repo_type=self.kind, revision=self.commit, recursive=True)
        get_session().event_hooks["response"] = [_keep_to_endpoint]
        entries: dict[str, ListedFile] = {}
        with self._explained(), named_failures(self._url):
            for file in (item for item in tree if isinstance(item, RepoFile)):
                if file.path in entries or "\0" in file.path or {"", ".", ".."} & set(file.path.split("/")):
                    raise FetchError(f"the Hub lists {file.path!r} twice, or outside {self.name}.")
                # A large file's outer hash is that of its pointer, and a gate may mask the inner one.
                hashes = (_hex(file.lfs.sha256, 64), None) if file.lfs else (None, _hex(file.blob_id, 40))
                entries[file.path] = ListedFile(file.path, file.lfs.size if file.lfs else file.size, *hashes)
        return dict(sorted(entries.items()))

    @property
    def lasting_rev(self) -> str:
        """What to pin. The Hub rewrites the branches that it converts to, and their commits vanish."""
        return self.rev if self.rev.startswith("refs/convert/") else self.commit

    def select(self, include: Sequence[str] | None, *, is_pinned: bool = False) -> list[ListedFile]:
        """The files that any of the globs matches."""
        source = f"{self.name} at commit {self.commit}"
        paths = select(list(self.entries), include, source, is_pinned=is_pinned)
        cut = [path for path in paths if re.search(r"/partial[-/]", path)]
        is_meant = is_pinned or any("partial" in glob for glob in include or ())
        if cut and self.lasting_rev != self.commit and not is_meant:
            raise FetchError(
                f"{cut[0]} is in a partial folder: the Hub converted only the first 5 GB of that split. Pin "
                "the repository's own files or, to take that part, name it, as in --include '*partial*'."
            )
        return [self.entries[path] for path in paths]

    def entry(self, path: str) -> ListedFile:
        if path not in self.entries:
            near = get_close_matches(path, self.entries, n=1)
            fix = f"Did you mean {near[0]}?" if near else "Take it out of `files`, or change `rev`."
            raise FetchError(f"{self.name} has no file {path} at commit {self.commit}. {fix}")
        return self.entries[path]

    def download(
        self,
        entries: Sequence[ListedFile],
        folder: Path,
        *,
        arrived: Callable[[ListedFile], None] = lambda entry: None,
    ) -> None:
        """Put the files at their own paths under `folder`, each checked against the listing."""

        def fetch(entry: ListedFile) -> None:
            target = folder / entry.path
            if target.is_file() and entry.describes(target):  # from an earlier run
                self._client.progress.advance(entry.size)
            else:
                self.download_file(entry.path, target, folder.parent, entry.size)
                if not entry.describes(target):
                    target.unlink()
                    raise self.damaged(entry.path)
            arrived(entry)

        self._client.progress.expect(sum(entry.size for entry in entries))
        self._client.in_parallel(fetch, entries)

    def download_file(self, path: str, target: Path, scratch: Path, size: int | None = None) -> None:
        """One file. Where `rev` is a commit, this spends none of the Hub's small quota of API requests."""
        commit, client = _hex(self.rev, 40) or self.commit, self._client

        class Meter(tqdm):
            def __init__(self, total: int | None = None, **_: object) -> None:
                super().__init__(disable=True)  # type: ignore[no-untyped-call]
                self.limit = total if size is None else size

            def update(self, n: Any = 1) -> None:
                client.check_cancelled()
                client.progress.advance(n)
                self.n += n
                if self.limit is not None and self.n > self.limit:
                    raise UnavailableError(
                        f"more came for {path} than the {self.limit:,} bytes that the Hub lists. "
                        "A mirror or a proxy is sending something else; try another HF_ENDPOINT."
                    )

            # With these, a Xet download reports each byte once.
            update_transfer = set_transfer_postfix_str = staticmethod(lambda *_, **__: None)

        client.check_cancelled()
        target.parent.mkdir(parents=True, exist_ok=True)
        # The library keeps notes of its own beside what it downloads.
        with self._explained(), TemporaryDirectory(dir=scratch) as local:
            get = partial(self._api.hf_hub_download, self.name, path, repo_type=self.kind, revision=commit)
            file = client.retry(
                self._url, lambda: get(local_dir=local, force_download=True, tqdm_class=Meter)
            )
            Path(file).replace(target)

    def damaged(self, path: str) -> UnavailableError:
        return UnavailableError(
            f"the bytes that came for {path} are not those that {self.name} lists at commit {self.commit}. "
            "A mirror or a proxy has changed them, or sent a web page. Try again, or try another HF_ENDPOINT."
        )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (AttributeError, KeyError, TypeError) as error:
            raise UnavailableError(f"the Hub's answer cannot be used ({error}). Check HF_ENDPOINT.") from None
        except StatusError as error:
            code = error.headers.get("X-Error-Code")
            if code == "RevisionNotFound":
                advice = (
                    "Pin it again: its history may have been rewritten."
                    if _hex(self.rev, 40)
                    else "Correct it."
                )
                raise UnknownRevisionError(
                    f"{self.name} has no revision {self.rev}. {advice}\n{error}"
                ) from None
            if code == "EntryNotFound":
                raise FetchError(
                    f"{self.name} lacks a file at {self.rev}. Correct `files`.\n{error}"
                ) from None
            raise UnavailableError(f"{self._refusal(error.status, code)}\n{error}") from None

    def _refusal(self, status: int, code: str | None) -> str:
        what = f"the {self.kind} {self.name}"
        has_token = hub_token() is not None
        token_advice = _DAEMON_ADVICE if "NIX_ATTRS_JSON_FILE" in os.environ else _TOKEN_ADVICE
        if code == "GatedRepo":
            advice = "Use the account that your token belongs to." if has_token else token_advice
            return f"{what} is gated: accept its terms on its page on the Hub. {advice}"
        if status == 401 and not has_token:
            return (
                f"{what} is missing, private or gated. If its name is right, it needs a token. {token_advice}"
            )
        if status == 401:
            return f"the Hub did not accept your token for {what}. {token_advice}"
        if status == 404:
            return f"{what} does not exist, or is private and not shared with you. Check its name."
        if status == 429:
            return f"the Hub's rate limit stopped the fetch of {what}. Try later; a token raises the limit."
        return f"cannot reach {what}: the Hub, or a proxy on the way to it, refused."


def _hex(value: object, length: int) -> str | None:
    return value if isinstance(value, str) and re.fullmatch(f"[0-9a-f]{{{length}}}", value) else None


def _keep_to_endpoint(response: Any) -> None:
    """A mirror's link to the next page may name the Hub that it mirrors, and the token would follow it."""
    if link := response.headers.get("Link"):
        response.headers["Link"] = re.sub(r"<[^>]*?(?=/api/)", lambda _: f"<{hub_endpoint()}", link)


def _scrub(record: logging.LogRecord) -> bool:
    record.msg, record.args = without_secrets(record.getMessage()), ()
    return True


for _handler in logging.getLogger("huggingface_hub").handlers:  # its warnings quote signed URLs
    _handler.addFilter(_scrub)

"""A repository on the Hugging Face Hub, seen at one commit."""

import hashlib
import os
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from huggingface_hub import constants, get_token, hf_hub_url

from flakemill._files import sha256_of
from flakemill.errors import FetchError
from flakemill.fetch.transfer import Client, StatusError, UnavailableError

_PARALLEL_DOWNLOADS = 8
_FILES_SHOWN = 10

_TOKEN_ADVICE = "Set HF_TOKEN, or run `hf auth login`."
_DAEMON_ADVICE = (
    "A fetch inside Nix sees the environment of the Nix daemon, not that of your shell. "
    "Set HF_TOKEN and run `flakemill build`, which fetches as you."
)


def hub_endpoint() -> str:
    return (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")


def hub_token() -> str | None:
    return None if constants.HF_HUB_DISABLE_IMPLICIT_TOKEN else get_token()


@dataclass(frozen=True)
class Entry:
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
        self._endpoint = hub_endpoint()
        self._api = f"{self._endpoint}/api/{kind}s/{quote(name)}"
        self._headers = {"User-Agent": "flakemill"}
        if token := hub_token():
            self._headers["Authorization"] = f"Bearer {token}"

    @cached_property
    def commit(self) -> str:
        with self._explained():
            found, _ = self._client.get_json(
                f"{self._api}/revision/{quote(self.rev, safe='')}", self._headers
            )
        commit = _hex(found.get("sha"), 40) if isinstance(found, dict) else None
        if commit is None:
            raise UnavailableError(f"the Hub named no commit for {self.name}. Check HF_ENDPOINT.")
        if _hex(self.rev, 40) and commit != self.rev:
            raise UnavailableError(
                f"the Hub offered commit {commit} of {self.name} in place of {self.rev}. Check HF_ENDPOINT."
            )
        return commit

    @cached_property
    def entries(self) -> dict[str, Entry]:
        """Every file, by path and in order."""
        tree = f"{self._api}/tree/{self.commit}"
        entries: list[Entry] = []
        seen, query = set(), "recursive=true"
        while query not in seen:
            seen.add(query)
            with self._explained():
                page, following = self._client.get_json(f"{tree}?{query}", self._headers)
            try:
                entries += [_entry(item) for item in page if item["type"] == "file"]
            except (AttributeError, KeyError, TypeError, ValueError) as error:
                raise FetchError(f"the Hub's listing of {self.name} cannot be used: {error}.") from None
            if following is None:
                return {entry.path: entry for entry in sorted(entries, key=lambda entry: entry.path)}
            query = urlsplit(following).query  # a mirror's link may name the Hub that it mirrors
        raise FetchError(f"the pages of the Hub's listing of {self.name} go round in a circle.")

    def select(self, include: Sequence[str] | None) -> list[Entry]:
        """The files that any of the globs matches."""
        if not self.entries:
            raise FetchError(f"{self.name} has no files at commit {self.commit}.")
        if include is None:
            return list(self.entries.values())
        matches = {
            glob: {path for path in self.entries if fnmatchcase(path, glob + "*" * glob.endswith("/"))}
            for glob in include
        }
        chosen = set().union(*matches.values())
        if not chosen:
            shown = "".join(f"\n  {path}" for path in list(self.entries)[:_FILES_SHOWN])
            more = len(self.entries) - _FILES_SHOWN
            raise FetchError(
                f"`include` ({', '.join(include)}) matches no file of {self.name} at commit {self.commit}. "
                f"Globs match whole paths, which are:{shown}" + (f"\n  and {more} more" if more > 0 else "")
            )
        for glob in (glob for glob, paths in matches.items() if not paths):
            self._client.progress.note(f"the glob {glob} in `include` matches no file of {self.name}.")
        return [self.entries[path] for path in sorted(chosen)]

    def entry(self, path: str) -> Entry:
        if path not in self.entries:
            near = get_close_matches(path, self.entries, n=1)
            fix = f"Did you mean {near[0]}?" if near else "Take it out of `files`, or change `rev`."
            raise FetchError(f"{self.name} has no file {path} at commit {self.commit}. {fix}")
        return self.entries[path]

    def download(
        self, entries: Sequence[Entry], folder: Path, *, arrived: Callable[[Entry], None] = lambda entry: None
    ) -> None:
        """Put the files at their own paths under `folder`, each checked against the listing."""

        def fetch(entry: Entry) -> Entry:
            self._client.check_cancelled()
            if not self.download_file(entry.path, folder / entry.path, entry.describes, entry.size):
                (folder / entry.path).unlink()
                raise self.damaged(entry.path)
            return entry

        self._client.progress.expect(sum(entry.size for entry in entries))
        with ThreadPoolExecutor(_PARALLEL_DOWNLOADS) as pool:
            try:
                for done in as_completed([pool.submit(fetch, entry) for entry in entries]):
                    arrived(done.result())
            except BaseException:
                self._client.cancelled.set()
                raise

    def download_file(
        self, path: str, target: Path, is_right: Callable[[Path], bool], size: int | None = None
    ) -> bool:
        """One file. Where `rev` is a commit, this spends none of the Hub's small quota of API requests."""
        commit = _hex(self.rev, 40) or self.commit
        with self._explained():
            try:
                url = hf_hub_url(
                    self.name, path, repo_type=self.kind, revision=commit, endpoint=self._endpoint
                )
            except ValueError as error:
                raise FetchError(f"{self.name} is not a repository's name: {error}") from None
            return self._client.download(url, target, headers=self._headers, is_right=is_right, size=size)

    def damaged(self, path: str) -> UnavailableError:
        return UnavailableError(
            f"the bytes that came for {path} are not those that {self.name} lists at commit {self.commit}. "
            "A mirror or a proxy has changed them; try again, or try another HF_ENDPOINT."
        )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except StatusError as error:
            code = error.headers.get("X-Error-Code")
            if code == "RevisionNotFound":
                raise FetchError(f"{self.name} has no revision {self.rev}. Correct it.\n{error}") from None
            if code == "EntryNotFound":
                raise FetchError(
                    f"{self.name} lacks a file at {self.rev}. Correct `files`.\n{error}"
                ) from None
            raise UnavailableError(f"{self._refusal(error.status, code)}\n{error}") from None

    def _refusal(self, status: int, code: str | None) -> str:
        what = f"the {self.kind} {self.name}"
        has_token = "Authorization" in self._headers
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


def _entry(item: dict[str, Any]) -> Entry:
    path = item["path"]
    if "\0" in path or {"", ".", ".."} & set(path.split("/")):
        raise ValueError(f"{path!r} is not a path inside a repository")
    if large := item.get("lfs"):  # its outer hash is that of the pointer; a gate may mask the inner one
        return Entry(path, int(large["size"]), _hex(large.get("oid"), 64), None)
    return Entry(path, int(item["size"]), None, _hex(item.get("oid"), 40))

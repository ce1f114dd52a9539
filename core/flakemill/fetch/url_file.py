"""One file from a web server. huggingface_hub has no public call for that, nor one that resumes."""

import netrc
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from huggingface_hub import constants, get_session

from flakemill._files import sha256_of
from flakemill.builder.narhash import sri
from flakemill.errors import FetchError, FormatError
from flakemill.fetch.transfer import Client, StatusError, UnavailableError, httpx, without_secrets
from flakemill.formats.compression import read_chunks

_CONNECT_TIMEOUT = 8
_ROUNDS = 3
_WEB_PAGE = re.compile(rb"(?is)(?:\xef\xbb\xbf|\s|<\?xml.*?>|<!--.*?-->)*+<(!doctype\s+html|html|head)[\s>]")


def download_url(client: Client, url: str, target: Path, pinned: str = "") -> str:
    """Download `url`, unless `target` already has the pinned hash. Returns the hash found.

    What may be cut, or be of two versions of the file, needs the pinned hash, or one hash twice.
    """
    if pinned and target.is_file() and sri(sha256_of(target)) == pinned:
        return pinned
    partial = _PartialFile(url, target.with_suffix(".partial"), client)
    believed = {pinned}
    for _ in range(_ROUNDS):
        try:
            client.retry(url, partial.request, partial.size)
        except StatusError as error:
            if error.status != 416 or not partial.size():
                password = "If it needs a password, put that in ~/.netrc and fetch with `flakemill build`."
                advice = password if error.status in (401, 403) else "Check the URL."
                raise UnavailableError(f"{error} {advice}") from None
        else:
            with suppress(FormatError):
                partial.finish(target)
                if (found := sri(sha256_of(target))) in believed or not partial.is_doubtful:
                    return found
                believed.add(found)
        partial.path.unlink(missing_ok=True)
    raise UnavailableError(f"{without_secrets(url)} sent a cut, damaged or changing file {_ROUNDS} times.")


def in_place_of_data(url: str, file: Path) -> str | None:
    """What to tell a user whose download is one of the things that servers send instead of a file."""
    with file.open("rb") as content:
        start = content.read(4096)
    if _WEB_PAGE.match(start) and not urlsplit(url).path.lower().endswith((".html", ".htm", "/")):
        return (
            f"{without_secrets(url)} gave a web page (HTML), such as a preview, a sign-in form or a warning. "
            "Open it in a browser, and take the URL of its Download or Raw button."
        )
    if start.startswith(b"version https://git-lfs."):
        return f"{without_secrets(url)} gave a Git LFS pointer. Take the URL of the file's Download button."
    return None


class _PartialFile:
    """A download that continues from whatever has arrived."""

    def __init__(self, url: str, path: Path, client: Client) -> None:
        self.path, self._url, self._client = path, url, client
        self.is_doubtful = False  # whether it may be cut, or hold bytes of two versions
        self._version: str | None = None
        self._encoding = ""
        self._announced, self._reported = False, 0

    def size(self) -> int:
        return self.path.stat().st_size if self.path.exists() else 0

    def request(self) -> None:
        headers = {"Accept-Encoding": "identity"}
        if self.size():
            headers["Range"] = f"bytes={self.size()}-"
        timeout = httpx.Timeout(max(30, constants.HF_HUB_DOWNLOAD_TIMEOUT), connect=_CONNECT_TIMEOUT)
        url = self._url
        with get_session().stream("GET", url, headers=headers, auth=_login(url), timeout=timeout) as response:
            self._client.answered = True
            if response.status_code not in (200, 206):  # 202, say, only promises the file
                raise StatusError(self._url, response)
            self._receive(response)

    def finish(self, target: Path) -> None:
        """Undo a transfer's compression. The HTTP library would do that without noticing a cut end."""
        # Some servers label a .gz file as gzip-encoded, and it must still arrive as the .gz file.
        is_gzip_file = urlsplit(self._url).path.endswith((".gz", ".tgz"))
        if self._encoding in ("deflate", "br"):
            raise UnavailableError(
                f"the server encodes its answer as {self._encoding}, which was not asked for."
            )
        if self._encoding in ("gzip", "zstd") and not is_gzip_file:
            with target.open("wb") as file:
                file.writelines(read_chunks(self.path, once=True))
            self.path.unlink()
        else:
            self.path.replace(target)

    def _receive(self, response: Any) -> None:
        start = self.size() if response.status_code == 206 else 0
        stated = response.headers.get("Content-Length", "")
        length = int(stated) if stated.isdecimal() else None
        if response.status_code == 206 or "Content-Range" in response.headers:
            part = re.fullmatch(rf"bytes {start}-\d+/(\d+)", response.headers.get("Content-Range", ""))
            if not part:
                self.path.unlink(missing_ok=True)
                raise httpx.RemoteProtocolError("the server sent another range than was asked for")
            length = int(part[1])
        self._encoding = response.headers.get("Content-Encoding", "").lower()
        version = response.headers.get("ETag") or response.headers.get("Last-Modified")
        self.is_doubtful = start > 0 and (self.is_doubtful or version is None or version != self._version)
        self._version = version
        if length and not self._announced:
            self._announced = True
            self._client.progress.expect(length)
        with self.path.open("ab" if start else "wb") as file:
            for chunk in response.iter_raw():
                if length is not None and file.tell() + len(chunk) > length:
                    self.path.unlink()
                    raise httpx.RemoteProtocolError(f"it sent more than the {length:,} bytes that it stated")
                file.write(chunk)
                self._client.progress.advance(file.tell() - self._reported)
                self._reported = file.tell()
        if length is not None and self.size() < length:  # some servers cap the size of a range
            raise httpx.RemoteProtocolError(f"it sent {self.size():,} of {length:,} bytes")
        if length is None and "Transfer-Encoding" not in response.headers:
            self.is_doubtful = True  # a cut download would look whole


def _login(url: str) -> tuple[str, str] | None:
    """The host's own entry in the user's netrc file. A `default` entry is sent to nobody."""
    try:
        entry = netrc.netrc(os.environ.get("NETRC") or None).hosts.get(urlsplit(url).hostname or "")
    except OSError:
        return None
    except netrc.NetrcParseError:  # its message may quote a password
        raise FetchError("your netrc file has a syntax error, or others may read it. Correct that.") from None
    return (entry[0], entry[2]) if entry else None

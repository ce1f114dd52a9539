"""HTTP requests that survive rate limits and cut connections.

They go through huggingface_hub's session, which honours proxies and CA bundles and drops a token when a
redirect leaves its host. The retries are ours: the library's take half a minute to report a Hub that
cannot be reached, and do not cover other servers.
"""

import hashlib
import os
import re
import threading
import time
from collections.abc import Callable, Mapping
from email.utils import parsedate_to_datetime
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

from huggingface_hub import constants, get_session, utils

from flakemill.builder import log
from flakemill.errors import FetchError

# Version 2 of huggingface_hub changed its HTTP library, and names the one that it uses.
_httpx: Any = getattr(utils, "httpx", None) or import_module("httpx")

_RETRIED_STATUSES = {408, 429, 500, 502, 503, 504}
_ATTEMPTS = 6
_FIRST_CONTACT_ATTEMPTS = 2
_FIRST_PAUSE = 0.25
_LONGEST_PAUSE = 600
_CONNECT_TIMEOUT = 8

_Result = TypeVar("_Result")


class UnavailableError(FetchError):
    """The data cannot be had from its server, so a local copy is the way forward."""


class StatusError(UnavailableError):
    """A server refused a request."""

    def __init__(self, url: str, response: Any) -> None:
        self.status: int = response.status_code
        self.headers: Mapping[str, str] = response.headers
        reason = response.headers.get("X-Error-Message") or _plain_body(response)
        answer = f"{self.status} {response.reason_phrase}".strip() + (f" ({reason})" if reason else "")
        super().__init__(without_secrets(f"{url.partition('?')[0]} answered {answer}."))


class Progress:
    """Hears how a fetch is going, from any thread. This one only passes notes on to the log."""

    def expect(self, size: int) -> None:
        """That many more bytes are to come."""

    def advance(self, size: int) -> None:
        """That many bytes have come; negative when a file starts again."""

    def note(self, message: str) -> None:
        log.say(message)


def without_secrets(text: str) -> str:
    text = re.sub(r"(?<=://)[^/\s]*@", "", text)
    token = os.environ.get("HF_TOKEN", "").strip()
    return re.sub(r"Bearer \S+", "Bearer …", text.replace(token, "…") if token else text)


class Client:
    """The requests of one fetch. Setting `cancelled` ends those in other threads."""

    def __init__(self, progress: Progress) -> None:
        self.progress = progress
        self.cancelled = threading.Event()
        self._answered = False

    def get_json(self, url: str, headers: Mapping[str, str]) -> tuple[Any, str | None]:
        """The document at `url`, and the address of its next page if it has one."""

        def receive(response: Any) -> tuple[Any, str | None]:
            response.read()
            try:
                return response.json(), response.links.get("next", {}).get("url")
            except ValueError:
                raise UnavailableError(
                    without_secrets(f"{url} did not answer with JSON. Check HF_ENDPOINT and your proxy.")
                ) from None

        return self._get(url, lambda: headers, receive)

    def download(
        self,
        url: str,
        target: Path,
        *,
        headers: Mapping[str, str],
        is_right: Callable[[Path], bool],
        size: int | None = None,
    ) -> bool:
        """Download to `target`, and say whether `is_right` accepts it.

        What an earlier run left there, whole or in part, is used only if the outcome is accepted.
        A caller that gives `size` has already announced it to `progress`.
        """
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = _PartialFile(url, target, self, size)
        if target.is_file() and is_right(target):
            partial.path.unlink(missing_ok=True)
            self.progress.advance(size or 0)
            return True
        while True:
            try:
                self._get(
                    url, lambda: {**headers, **partial.request_headers()}, partial.receive, partial.size
                )
            except StatusError as error:
                if error.status != 416 or not partial.size():
                    raise
            else:
                accepted = is_right(partial.path)
                if accepted or not partial.spliced:
                    partial.path.replace(target)
                    return accepted
            partial.discard()

    def check_cancelled(self, seconds: float = 0) -> None:
        if self.cancelled.wait(seconds):
            raise FetchError("the download was cancelled.")

    def _get(
        self,
        url: str,
        headers: Callable[[], Mapping[str, str]],
        receive: Callable[[Any], _Result],
        position: Callable[[], int] = lambda: 0,
    ) -> _Result:
        timeout = _httpx.Timeout(max(30, constants.HF_HUB_DOWNLOAD_TIMEOUT), connect=_CONNECT_TIMEOUT)
        failures, furthest = 0, position()
        while True:
            failure: UnavailableError
            pause = None
            try:
                with get_session().stream("GET", url, headers=headers(), timeout=timeout) as response:
                    self._answered = True
                    if response.is_success:
                        return receive(response)
                    failure = StatusError(url, response)
                if failure.status not in _RETRIED_STATUSES:
                    raise failure
                pause = requested_pause(failure.status, failure.headers)
            except _httpx.TransportError as error:
                failure = _unreachable(url, error)
            except (_httpx.HTTPError, _httpx.InvalidURL, ConnectionError, ImportError, ValueError) as error:
                # Offline mode, a redirect loop, a proxy setting that makes no sense: no retry helps.
                raise _unreachable(url, error) from None
            if position() > furthest:  # a long download may be cut any number of times
                failures, furthest = 0, position()
            failures += 1
            pause = _FIRST_PAUSE * 2 ** (failures - 1) if pause is None else pause
            if pause > _LONGEST_PAUSE:
                raise UnavailableError(f"{failure} It asks for a wait of {pause:.0f} s; try again then.")
            if failures >= (_ATTEMPTS if self._answered else _FIRST_CONTACT_ATTEMPTS):
                raise failure
            if pause >= 1:
                self.progress.note(f"{str(failure).splitlines()[0]} Trying again in {pause:.0f} s.")
            self.check_cancelled(pause)


class _PartialFile:
    """A download on its way to `target`, which continues from whatever has arrived."""

    def __init__(self, url: str, target: Path, client: Client, size: int | None) -> None:
        self.path = target.with_name(f".{hashlib.sha256(os.fsencode(target.name)).hexdigest()}.partial")
        self.spliced = False  # whether it holds bytes of two answers that may not be of one version
        self._client = client
        self._announced = size is not None
        # Some servers label a .gz file as gzip-encoded, and it must still arrive as the .gz file.
        self._gzip_is_content = url.partition("?")[0].endswith((".gz", ".tgz"))
        self._version: str | None = None
        self._reported = 0

    def size(self) -> int:
        return self.path.stat().st_size if self.path.exists() else 0

    def discard(self) -> None:
        self.path.unlink(missing_ok=True)

    def request_headers(self) -> dict[str, str]:
        headers = {"Accept-Encoding": "identity"}
        if self.size():
            headers["Range"] = f"bytes={self.size()}-"
        return headers

    def receive(self, response: Any) -> None:
        start = self.size() if response.status_code == 206 else 0
        encoded = "Content-Encoding" in response.headers and not self._gzip_is_content
        if start and (encoded or not response.headers.get("Content-Range", "").startswith(f"bytes {start}-")):
            self.discard()
            raise _httpx.RemoteProtocolError("the server sent another range than was asked for")
        version = response.headers.get("ETag") or response.headers.get("Last-Modified")
        self.spliced = start > 0 and (self.spliced or version is None or version != self._version)
        self._version = version
        if not self._announced and (length := response.headers.get("Content-Length", "")).isdigit():
            self._client.progress.expect(start + int(length))
            self._announced = True
        self._report(start)
        with self.path.open("ab" if start else "wb") as file:
            for chunk in response.iter_bytes() if encoded else response.iter_raw():
                self._client.check_cancelled()
                file.write(chunk)
                self._report(self._reported + len(chunk))

    def _report(self, position: int) -> None:
        self._client.progress.advance(position - self._reported)
        self._reported = position


def requested_pause(status: int, headers: Mapping[str, str]) -> float | None:
    """The seconds that a server asks us to wait. `RateLimit` counts only when the quota is spent."""
    if status == 429 and (spent := re.search(r"\br=0\s*;\s*t=(\d+)", headers.get("RateLimit", ""))):
        return float(spent[1])
    after = headers.get("Retry-After", "").strip()
    try:
        return (
            float(after)
            if after.isdigit()
            else max(0, parsedate_to_datetime(after).timestamp() - time.time())
        )
    except ValueError:
        return None


def _plain_body(response: Any) -> str:
    """The start of a refusal's text, which is where a proxy gives its reason."""
    if "html" in response.headers.get("Content-Type", ""):
        return ""
    text = next(response.iter_bytes(), b"")[:200].decode(errors="replace")
    return "".join(filter(str.isprintable, " ".join(text.split())))


def _unreachable(url: str, error: Exception) -> UnavailableError:
    reason = str(error).rstrip(".") or type(error).__name__
    advice = "Check the network and the proxy settings."
    if "CERTIFICATE_VERIFY_FAILED" in reason:
        advice = "If your network has its own CA, name its bundle in SSL_CERT_FILE and use `flakemill build`."
    return UnavailableError(without_secrets(f"cannot reach {url.partition('?')[0]}: {reason}.\n{advice}"))

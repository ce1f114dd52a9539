"""Requests that survive rate limits and cut connections, and say why they failed.

They use huggingface_hub's session, which honours proxies and CA bundles and drops a token when a redirect
leaves its host. Its own retries skip some calls, wait without limit, and are slow to report a dead server.
"""

import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from importlib import import_module
from typing import Any, TypeVar

from huggingface_hub import get_token, utils

from flakemill.builder import log
from flakemill.errors import FetchError

# Version 2 of huggingface_hub changed its HTTP library, and names the one that it uses.
httpx: Any = getattr(utils, "httpx", None) or import_module("httpx")

_RETRIED_STATUSES = {408, 429, 500, 502, 503, 504}
_ATTEMPTS = 6
_FIRST_CONTACT_ATTEMPTS = 2
_FIRST_PAUSE = 0.25
_LONGEST_PAUSE = 600
_PARALLEL_FILES = 8

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class UnavailableError(FetchError):
    """The data cannot be had from its server, so a local copy is the way forward."""

    may_pass = False


class StatusError(UnavailableError):
    """A server refused a request."""

    def __init__(self, url: str, response: Any) -> None:
        self.status: int = response.status_code
        self.headers: Mapping[str, str] = response.headers
        reason = response.headers.get("X-Error-Message") or _plain_body(response)
        sent = response.request.headers.get("Authorization", "").rpartition(" ")[2]
        reason = "".join(filter(str.isprintable, reason.replace(sent, "…") if sent else reason))
        answer = f"{self.status} {response.reason_phrase}".strip() + (f" ({reason})" if reason else "")
        super().__init__(without_secrets(f"{url} answered {answer}."))
        self.may_pass = self.status in _RETRIED_STATUSES

    def requested_pause(self) -> int:
        """The seconds that the server asks us to wait. `RateLimit` counts only when the quota is spent."""
        spent = re.search(r"\br=0\s*;\s*t=(\d+)", self.headers.get("RateLimit", ""))
        seconds = spent[1] if spent and self.status == 429 else self.headers.get("Retry-After", "")
        return int(seconds) if seconds.isdecimal() else 0


class Progress:
    """Hears how a fetch is going, from any thread. This one only passes notes on to the log."""

    def expect(self, size: int) -> None:
        """That many more bytes are to come."""

    def advance(self, size: int) -> None:
        """That many bytes have come; negative when a file starts again."""

    def note(self, message: str) -> None:
        log.say(message)


def without_secrets(text: str) -> str:
    """`text` without the token, and without its URLs' passwords and queries."""
    text = re.sub(r"(?<=://)(?:[^/\s]*@)?([^\s?]*)(?:\?\S*[^\s:.,'])?", r"\1", text)
    return text.replace(token, "…") if (token := get_token()) else text


class Client:
    """The requests of one fetch. Setting `cancelled` ends those in other threads."""

    def __init__(self, progress: Progress) -> None:
        self.progress = progress
        self.cancelled = threading.Event()
        self.answered = False

    def check_cancelled(self, seconds: float = 0) -> None:
        if self.cancelled.wait(seconds):
            raise FetchError("the download was cancelled.")

    def in_parallel(self, work: Callable[[_Item], None], items: Iterable[_Item]) -> None:
        """The first failure, or an interrupt, ends the rest."""
        with ThreadPoolExecutor(_PARALLEL_FILES) as pool:
            try:
                for done in as_completed([pool.submit(work, item) for item in items]):
                    done.result()
            except BaseException:
                self.cancelled.set()
                pool.shutdown(cancel_futures=True)
                raise

    def retry(self, url: str, request: Callable[[], _Result], position: Callable[[], int] = int) -> _Result:
        """Repeat `request` while it fails in a way that may pass. `position` tells how far it has come."""
        failures, furthest = 0, position()
        while True:
            try:
                with named_failures(url):
                    result = request()
                self.answered = True
                return result
            except UnavailableError as failure:
                if not failure.may_pass:
                    raise
                if position() > furthest:  # a long download may be cut any number of times
                    failures, furthest = 0, position()
                failures += 1
                pause = _FIRST_PAUSE * 2 ** (failures - 1)
                if isinstance(failure, StatusError):
                    self.answered, pause = True, failure.requested_pause() or pause
                if pause > _LONGEST_PAUSE:
                    raise UnavailableError(f"{failure} It asks for a wait of {pause} s; try then.") from None
                if failures >= (_ATTEMPTS if self.answered else _FIRST_CONTACT_ATTEMPTS):
                    raise
                if pause >= 1:
                    self.progress.note(f"{str(failure).splitlines()[0]} Trying again in {pause:.0f} s.")
            self.check_cancelled(pause)


@contextmanager
def named_failures(url: str) -> Iterator[None]:
    """Turn the HTTP libraries' errors into ours."""
    try:
        yield
    except FetchError:
        raise
    except (httpx.HTTPError, httpx.InvalidURL, ConnectionError, ImportError, ValueError) as error:
        # A download wraps the failure of its first request.
        cause = error.__cause__ if type(error) is ValueError and error.__cause__ else error
        if hasattr(cause, "response"):
            raise StatusError(url, cause.response) from None
        reason = str(cause).rstrip(".") or type(cause).__name__
        advice = "Check the network and the proxy settings."
        if "CERTIFICATE_VERIFY_FAILED" in reason:
            advice = "If your network has its own CA, name it in SSL_CERT_FILE and use `flakemill build`."
        failure = UnavailableError(without_secrets(f"cannot reach {url}: {reason}.\n{advice}"))
        failure.may_pass = isinstance(cause, httpx.TransportError)
        raise failure from None


def _plain_body(response: Any) -> str:
    """The start of a refusal's text, which is where a proxy gives its reason."""
    if "html" in response.headers.get("Content-Type", ""):
        return ""
    text = next(response.iter_bytes(), b"")[:200].decode(errors="replace")
    return " ".join(text.split())

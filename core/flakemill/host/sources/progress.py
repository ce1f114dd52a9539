"""Showing how a download or a pin is going: a bar on a terminal, and a line now and then anywhere else."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rich import progress as bars
from rich.filesize import decimal

from flakemill.fetch.transfer import Client, Progress
from flakemill.host import output

_SECONDS_BETWEEN_LINES = 30


class _Bar(Progress):
    def __init__(self, display: bars.Progress) -> None:
        self._display = display
        self._task = display.add_task("", total=None)
        self._lock = threading.Lock()
        self._total = self._done = 0
        self._last_line = time.monotonic()

    def expect(self, size: int) -> None:
        with self._lock:
            self._total += size
            self._display.update(self._task, total=self._total or None)

    def advance(self, size: int) -> None:
        with self._lock:
            self._done += size
            self._display.update(self._task, completed=self._done)
            if self._display.disable and time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
                self._last_line = time.monotonic()
                output.note(
                    f"  {decimal(self._done)}" + (f" of {decimal(self._total)}" if self._total else "")
                )

    def note(self, message: str) -> None:
        output.warning(message)


@contextmanager
def client_for(headline: str) -> Iterator[Client]:
    if not os.environ.get("SSL_CERT_FILE") and Path(os.environ.get("NIX_SSL_CERT_FILE", "")).is_file():
        os.environ["SSL_CERT_FILE"] = os.environ["NIX_SSL_CERT_FILE"]
    output.note(headline)
    columns = bars.BarColumn(), bars.DownloadColumn(), bars.TransferSpeedColumn(), bars.TimeRemainingColumn()
    hidden = not output.stderr.is_terminal
    with bars.Progress(*columns, console=output.stderr, transient=True, disable=hidden) as display:
        yield Client(_Bar(display))

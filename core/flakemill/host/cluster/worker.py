"""The one function that an engine runs.

flakemill finds its store and its folders through the environment, which an engine's threads share. So each
thread hands its orders to a process of its own (workshop.py).
"""

import pickle
import socket
import subprocess
import sys
import threading
import zlib
from collections.abc import Sequence
from typing import IO, Any, NamedTuple, cast

from flakemill.errors import BuildError

_processes = threading.local()


class Outcome(NamedTuple):
    value: Any = None
    error: str | None = None  # empty for a task that was left out, as one before it failed


class Order:
    """The arguments of `Workshop` and of its `run`.

    An engine logs the arguments of a task that failed, and can print nothing of this one.
    """

    def __init__(self, label: str, setup: Sequence[str], work: Sequence[object]) -> None:
        self.label, self.setup, self.packed = label, setup, zlib.compress(pickle.dumps(work), 1)


def perform(order: Order | None, *earlier: Outcome) -> Outcome:
    """It raises only where another try may help. With no order, it just joins the `earlier` tasks."""
    if any(outcome.error is not None for outcome in earlier):
        return Outcome(error="")
    if order is None:
        return Outcome()
    process = _process_for(order.setup)
    try:
        send(order.packed, cast(IO[bytes], process.stdin))
        outcome, may_pass = pickle.load(cast(IO[bytes], process.stdout))
    except BaseException as error:
        process.kill()
        process.wait()
        if not isinstance(error, EOFError | BrokenPipeError):
            raise
        outcome, may_pass = Outcome(error="its process died. The worker's log may say why."), True
    if outcome.error is None:
        return Outcome(outcome.value)
    message = f"{order.label}, on {socket.gethostname()}: {outcome.error}"
    if may_pass:
        raise BuildError(message)
    return Outcome(error=message)


def _process_for(setup: Sequence[str]) -> "subprocess.Popen[bytes]":
    own: dict[str, subprocess.Popen[bytes]] = vars(_processes)
    if repr(setup) not in own or own[repr(setup)].poll() is not None:
        start = f"from {__package__} import workshop; workshop.main()"
        command = [sys.executable, "-P", "-c", start, *setup]
        own[repr(setup)] = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    return own[repr(setup)]


def send(value: object, pipe: IO[bytes]) -> None:
    pickle.dump(value, pipe)
    pipe.flush()

"""Running a step's commands, and saying why they failed."""

import os
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path
from typing import IO

from flakemill import _unfinished
from flakemill.builder import leftovers, lost_failures, standard_paths
from flakemill.errors import BuildError

# A file, as under `-c` Bash forgets the jobs that have ended, and `wait` then gives the wrong status.
# $0 becomes the file of commands. The function is from hooks/watch.sh.
_RUNNER = 'BASH_ARGV0=$1; shift; source "$0"; _fm_after_commands'
_TAIL_BYTES = 1 << 16
_NETWORK = re.compile(
    r"Temporary failure in name resolution|Name or service not known|Network is unreachable"
    r"|Could not resolve host|nodename nor servname|OfflineModeIsEnabled|[Oo]ffline mode is enabled"
    r"|outgoing traffic has been disabled|LocalEntryNotFoundError|Couldn't reach .* on the Hub"
    r"|couldn't connect to|gaierror|Connection refused"
)
_MISSING_MODULE = re.compile(r"ModuleNotFoundError: No module named '(\w+)'")


def run(
    commands: str,
    work: Path,
    scratch: Path,
    variables: dict[str, str],
    option: str,
    *,
    on_terminal: bool = False,
) -> None:
    """Raises BuildError unless all that the commands started has succeeded, or the script has handled it.

    `on_terminal`, they share this process's input and output.
    """
    script, notes, marks = scratch / "commands", scratch / "watch", scratch / "unfinished"
    script.write_text(commands, encoding="utf-8")
    marks.mkdir()
    watched = lost_failures.watch(notes, variables)
    (notes / "runner").write_text(_RUNNER)
    leftovers.adopt_orphans()
    process = subprocess.Popen(
        ["bash", "-euo", "pipefail", notes / "runner", script],
        cwd=work,
        env=watched | {_unfinished.VARIABLE: str(marks)},
        stdin=None if on_terminal else subprocess.DEVNULL,
        stdout=None if on_terminal else subprocess.PIPE,
        stderr=None if on_terminal else subprocess.STDOUT,
        bufsize=0,
    )
    tail = bytearray()
    relay = threading.Thread(target=_relay, args=(process.stdout, tail), daemon=True)
    relay.start()
    status = process.wait()
    if status != 0:
        leftovers.kill_descendants()
        relay.join(timeout=1)
        command = lost_failures.stopping_command(notes, process.pid).partition("\n")[0]
        subject = f"`{command[:200]}`" if command else "the commands"
        advice = "" if on_terminal else _advice(status, tail.decode(errors="replace"))
        raise BuildError(f"{option}.commands: {subject} failed with exit status {status}. {advice}".strip())
    orphans = leftovers.require_ended(relay.is_alive, option)
    handled = lost_failures.require_none(notes, orphans, option)
    leftovers.require_finished(marks, handled, work, scratch / "cache", option)


def _relay(output: IO[bytes] | None, tail: bytearray) -> None:
    with open(sys.stderr.fileno(), "wb", buffering=0, closefd=False) as log:
        while output and (chunk := output.read(_TAIL_BYTES)):
            log.write(chunk)
            tail += chunk
            del tail[:-_TAIL_BYTES]
        if tail and not tail.endswith(b"\n"):
            log.write(b"\n")


def _advice(status: int, output: str) -> str:
    if status in (-signal.SIGKILL, 128 + signal.SIGKILL):
        return "It was killed, which usually means that memory ran out."
    if "No space left on device" in output:
        return "The disk is full. Free some space where Nix builds, which `flakemill doctor` names."
    paths = standard_paths.PROGRAMS
    if any(path in output for path in paths) and not all(map(os.path.exists, paths)):
        return standard_paths.UNAVAILABLE
    if _NETWORK.search(output):
        return "It tried the network, and a step has none. Pin the data in `src`, and read it from $dataset."
    if missing := _MISSING_MODULE.search(output):
        return (
            f"If `{missing[1]}` is your own module, put it in directoryPath or pythonPath, and `git add` it."
        )
    if "can't open file" in output:
        return "Check that the script is in directoryPath, and that Git tracks it (`git add`)."
    return "Its output is above: mend the cause and build again."

"""Failures that Bash passes over although the script does not handle them.

`set -e` misses a command before `&&`, in `<(…)` or `$(…)`, and in the background. The files in hooks/ note
each failure as it happens. Whether it was handled is read from the script, as Bash itself prints it.
"""

import os
import re
import signal
import subprocess
from functools import cache
from pathlib import Path
from typing import NamedTuple

from flakemill.builder.leftovers import GRACE_SECONDS
from flakemill.errors import BuildError

_HOOKS = Path(__file__).with_name("hooks")
# Their status 1 is the answer "no". Python's is too, unless it comes from an exception.
_QUESTION = re.compile(
    r"(\w+=\S* )*(\[|\(\(|(test|false|let|read|command|type|hash|which|compgen|kill|cmp|diff|[efz]?grep)\b"
    r"|python[\d.]* (?!(.* )?>+ (?!/dev/null)))"
)
# With its output thrown away, a command is run for its status: 1, 2 as from `ls`, or 127 if it is absent.
_SILENCED = re.compile(r" &?> /dev/null")
_BEFORE_HANDLER = r"(\|\||\belse|\buntil .*; do)(\s|[({!]|if |while |for )*"
# The one kind of command whose status is that of its substitution.
_ASSIGNMENT = r"(^|(if|while|until|[!&|;({]) )\w+=[^ ]*"
# Only the script itself sends these signals.
_HARMLESS = {0, *(128 + number for number in (signal.SIGHUP, signal.SIGINT, signal.SIGPIPE, signal.SIGTERM))}
_ADVICE = "If it may fail, say so with `|| true` or `if`."


class Event(NamedTuple):
    """What hooks/watch.sh noted. Its kinds:

    - passed: the shell went on after a failure, to the command `following`.
    - error, ended: a subshell met a failure, or ended with one.
    - job: a job failed, and nothing waited for it.
    - joined, awaited: the script's `wait` returned the failure of the job whose id is `following`.
    - tolerated: any of these under `set +e`.
    """

    kind: str
    status: str
    command: str
    following: str
    raised_in: str  # the id of a Python process that died of an exception
    errexit: str
    lineage: str  # the ids of the shell and of its subshells, down to this one
    script: str
    folder: str


def watch(folder: Path, variables: dict[str, str]) -> dict[str, str]:
    """`variables`, such that Bash and Python note their failures in `folder`."""
    folder.mkdir()
    return variables | {
        "FLAKEMILL_WATCH": str(folder),
        "FLAKEMILL_GRACE_SECONDS": str(GRACE_SECONDS),
        "BASH_ENV": str(_HOOKS / "watch.sh"),
        "PYTHONPATH": os.pathsep.join(filter(None, [str(_HOOKS), variables.get("PYTHONPATH")])),
    }


def events(folder: Path) -> list[Event]:
    """Each shell's events, in the order in which they happened."""
    files = sorted(folder.glob("*.event"), key=lambda file: list(map(int, file.stem.split("-"))))
    notes = [file.read_text(errors="replace").split("\0")[:-1] for file in files]
    return [Event(*fields) for fields in notes if len(fields) == len(Event._fields)]


def stopping_command(folder: Path, shell: int) -> str:
    """The command at whose failure the process `shell` stopped, if it is known."""
    own = [event for event in events(folder) if event.lineage == str(shell)]
    errors = [event.command for event in own if event.kind == "error"]
    jobs = [event.command for event in own if event.kind in ("joined", "awaited")]
    if errors and "_fm_" in errors[-1]:  # inside our `wait`
        return f"{jobs[-1]} &" if jobs else "wait"
    return errors[-1] if errors else ""


def require_none(folder: Path, orphans: dict[int, int], option: str) -> set[int]:
    """Fail if a failure was lost. Return the Python processes whose exception the script handled."""
    for note in sorted(folder.glob("*.lost")):
        raise BuildError(
            f"{option}.commands: {note.read_text(errors='replace')} died of an exception, and the rest went "
            "on without it. Its traceback is above. Mend the cause, or catch the exception."
        )
    noted = events(folder)
    waited_for = {event.following for event in noted if event.kind in ("joined", "awaited")}
    for event in noted:
        if waited_for.isdisjoint(event.lineage.split()) and (where := _where_lost(event)):
            command = event.command.partition("\n")[0][:200]
            killed = " It was killed, which usually means that memory ran out." * (event.status == "137")
            raise BuildError(
                f"{option}.commands: `{command}` failed with exit status {event.status} {where}, and the "
                f"commands went on without it.{killed} {_ADVICE}"
            )
    judged = {event.lineage.split()[-1] for event in noted if event.status == "1"}
    for pid, status in orphans.items():
        if status not in _HARMLESS and str(pid) not in judged:
            raise BuildError(
                f"{option}.commands: a process in the background failed with exit status {status} after the "
                "commands had ended. Its output is above: mend the cause and build again."
            )
    return {int(event.raised_in) for event in noted if event.raised_in}


def _where_lost(event: Event) -> str | None:
    if event.kind == "job":
        return "in the background"
    if not _is_failure(event):
        return None
    if event.kind == "error":
        return "in a subshell or a substitution" if " " in event.lineage else None
    script, command = _as_bash_prints(Path(event.folder, event.script)), re.escape(event.command)
    if event.kind == "ended":
        lines = re.findall(rf"(?m)^ *(.*){command}(.*\).*)", script)
        is_lost = " " in event.lineage and lines and not any(_is_guarded(*line) for line in lines)
        return "in a subshell or a substitution" if is_lost else None
    if event.kind != "passed" or _is_handler(event.following, script):
        return None
    if re.search(rf"(?<!! ){command}( &&|;?\s+}})", script):
        return "before `&&`"
    return "where `set -e` does not hold" if event.raised_in else None


def _is_failure(event: Event) -> bool:
    if int(event.status) in _HARMLESS:
        return False
    is_answer = (event.status == "1" and _QUESTION.match(event.command)) or (
        event.status in ("1", "2", "127") and _SILENCED.search(event.command)
    )
    return bool(event.raised_in or (event.errexit and not is_answer))


def _is_guarded(before: str, after: str) -> bool:
    """Whether the rest of a line takes up the status of the parentheses between `before` and `after`."""
    if re.search(r"[<>$]\([^)]*$", before) and not re.search(_ASSIGNMENT + r"\$\([^)]*$", before):
        return False
    return bool(re.match(r"(if|while|until|!) ", before) or "||" in after)


def _is_handler(command: str, script: str) -> bool:
    if "$?" in command or "PIPESTATUS" in command or command not in script:  # the last as with `eval`
        return True
    return re.search(_BEFORE_HANDLER + re.escape(command) + r"""(?![^\s;)'"])""", script) is not None


@cache
def _as_bash_prints(script: Path) -> str:
    """Without comments, and with each command spelt as in $BASH_COMMAND."""
    command = ["bash", "--pretty-print", "-O", "extglob", str(script)]
    return subprocess.run(command, capture_output=True, text=True, errors="replace").stdout

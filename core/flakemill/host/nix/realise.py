"""Having Nix build derivations, while showing their logs and progress."""

import json
import re
import subprocess
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msgspec import Struct

from flakemill.builder.log import PREFIX
from flakemill.errors import BuildError
from flakemill.host import output
from flakemill.host.nix import derivations, orphans, programs, sandbox_probe, store_paths

# Numbers in Nix's internal-json log format.
_BUILD, _SUBSTITUTE, _LOG_LINE = 105, 108, 101
_ERROR, _WARNING = 0, 1
_FAILURE = PREFIX + "error: "


class Task(Struct):
    """A derivation that prepare/tasks.nix lists. Downloads and source folders are not among them.

    What it needs stands in the derivation itself: see `derivations.inputs_of`.
    """

    derivation: str
    outputs: list[str]
    label: str
    owner: str = ""
    shards: list[str] = []  # the ids of the result's shards that it makes, one for each output
    gpu: str | None = None


@dataclass
class Log:
    """Turns Nix's events into lines for the user, and remembers what happened."""

    tasks: Mapping[str, Task]
    verbose: bool
    done: set[str]
    status: int = 0
    started: dict[int, str] = field(default_factory=dict)
    unshown: dict[str, deque[str]] = field(default_factory=lambda: defaultdict(lambda: deque(maxlen=40)))
    failures: dict[str, str] = field(default_factory=dict)
    nix_errors: list[str] = field(default_factory=list)
    kept_folders: list[Path] = field(default_factory=list)
    last_speaker: str | None = None

    def __post_init__(self) -> None:
        self._shards = Counter(task.owner for task in self.tasks.values() for _ in task.shards)
        done = (task for task in self.tasks.values() if task.derivation in self.done)
        self._finished = Counter(task.owner for task in done for _ in task.shards)

    def label(self, path: str) -> str:
        return self.tasks[path].label if path in self.tasks else store_paths.name_of(path)

    def take(self, event: dict[str, Any]) -> None:
        kind = (event["action"], event.get("type"))
        if kind == ("start", _BUILD):
            self._start(event["id"], *event["fields"][:2])
        elif kind == ("start", _SUBSTITUTE):
            output.note(f"copying {self.label(event['fields'][0])} from {event['fields'][1]}")
        elif kind == ("result", _LOG_LINE) and event["id"] in self.started:
            self._log_line(self.started[event["id"]], programs.plain(event["fields"][0]))
        elif event["action"] == "stop" and event["id"] in self.started:
            self._stop(self.started[event["id"]])
        elif event["action"] == "msg":
            self.message(event["level"], programs.plain(event["msg"]))

    def _start(self, activity: int, path: str, machine: str) -> None:
        self.started[activity] = path
        # Laying out files as a source folder is not news.
        if self.verbose or path in self.tasks or derivations.read(path).is_package:
            output.note(f"building {self.label(path)}" + (f" on {machine}" if machine else ""))
            self.last_speaker = path

    def _stop(self, path: str) -> None:
        task = self.tasks.get(path)
        # Nix also stops the builds that it cancels, after the error that caused it.
        if not task or not task.shards or path in self.failures or self.nix_errors or path in self.done:
            return
        self.done.add(path)
        self._finished[task.owner] += len(task.shards)
        output.note(f"{task.owner}: {self._finished[task.owner]}/{self._shards[task.owner]} shards done")

    def _log_line(self, path: str, line: str) -> None:
        if line.startswith(_FAILURE):
            shards = self.tasks[path].shards if path in self.tasks else []
            where = f" (shard {shards[0]})" if len(shards) == 1 else ""
            self.failures[path] = line.removeprefix(_FAILURE) + where
        elif path in self.failures:
            self.failures[path] += f"\n{line}"
        elif path in self.tasks or self.verbose:
            if path != self.last_speaker:
                output.note(f"{self.label(path)}:")
                self.last_speaker = path
            output.note(f"  {line}")
        else:
            self.unshown[path].append(line)

    def message(self, level: int, text: str) -> None:
        if kept := re.fullmatch(r"""note: keeping build directory ['"](.+)['"]""", text):
            self.kept_folders.append(Path(kept[1]))
        elif level == _ERROR:
            self.nix_errors.append(text)
        if self.verbose or (level == _WARNING and "restricted setting" not in text):
            output.note(text)

    def named_in(self, text: str) -> list[str]:
        """The started derivations that a message names. Lix leaves out the store's folder."""
        by_hash = {Path(path).name[:32]: path for path in self.started.values()}
        return [by_hash[part] for part in re.findall(r"(\w{32})-[^\s/]+\.drv", text) if part in by_hash]

    def error(self) -> BuildError:
        if self.failures:
            return BuildError("\n".join(self.failures.values()))
        errors = [text for text in self.nix_errors if "error:" in text] or self.nix_errors
        first = errors[0] if errors else "Nix stopped without a message. It may have been killed."
        if failed := self.named_in(first):
            for line in self.unshown[failed[0]]:
                output.note(f"  {line}")
            first = re.sub(
                rf"[\w/]*{re.escape(Path(failed[0]).name)}", lambda _: self.label(failed[0]), first
            )
            first = re.split(r";?\s+(?:last \d+ log lines|Last \d+ log lines|Output paths)", first)[0]
        return programs.NixError(first)


def realise(
    wanted: Sequence[str],
    tasks: Mapping[str, Task],
    flags: Sequence[str] = (),
    *,
    done: Iterable[str] = (),
    verbose: bool = False,
) -> None:
    """Build the derivations `wanted`. The output of `tasks` is shown, and those `done` need no build."""
    log = attempt(wanted, Log(tasks, verbose, set(done)), flags)
    if log.status != 0:
        raise log.error()


def attempt(wanted: Sequence[str], log: Log, flags: Sequence[str]) -> Log:
    arguments = ["--realise", "--no-gc-warning", "--log-format", "internal-json", *sandbox_probe.flags()]
    arguments += flags
    for batch in programs.batches(wanted):
        log.status = _follow(programs.command("nix-store", *arguments, *batch), log) or log.status
        if log.status != 0 and "--keep-going" not in flags:
            break
    return log


def _follow(command: list[str], log: Log) -> int:
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
        preexec_fn=orphans.ending_with_us(),
    ) as process:
        try:
            for line in process.stderr or ():
                if line.startswith("@nix {"):
                    log.take(json.loads(line.removeprefix("@nix ")))
                else:
                    log.message(_ERROR, programs.plain(line.rstrip()))
        except BaseException:
            process.terminate()
            raise
    return process.returncode

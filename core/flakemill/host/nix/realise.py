"""Having Nix build derivations, while showing their logs and progress."""

import json
import re
import subprocess
import sys
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from flakemill.builder.log import PREFIX
from flakemill.errors import BuildError
from flakemill.host import output
from flakemill.host.nix import orphans, programs

# Numbers in Nix's internal-json log format.
_BUILD, _SUBSTITUTE, _LOG_LINE = 105, 108, 101
_ERROR, _WARNING = 0, 1
_FAILURE = PREFIX + "error: "


@dataclass(frozen=True)
class Job:
    """One of the user's own derivations."""

    owner: str
    path: str
    shard: str | None = None

    def __str__(self) -> str:
        return f"{self.owner}, shard {self.shard}" if self.shard else self.owner


@dataclass
class Log:
    """Turns Nix's events into lines for the user, and remembers what happened."""

    jobs: Mapping[str, Job]
    verbose: bool
    done: set[str]
    status: int = 0
    started: dict[int, str] = field(default_factory=dict)
    unshown: dict[str, deque[str]] = field(default_factory=lambda: defaultdict(lambda: deque(maxlen=40)))
    failures: dict[str, str] = field(default_factory=dict)
    nix_errors: list[str] = field(default_factory=list)
    kept_folders: list[str] = field(default_factory=list)
    last_speaker: str | None = None

    def label(self, path: str) -> str:
        return str(self.jobs.get(path) or programs.name_of(path))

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
        if self.verbose or self.label(path) != "source":
            output.note(f"building {self.label(path)}" + (f" on {machine}" if machine else ""))
            self.last_speaker = path

    def _stop(self, path: str) -> None:
        job = self.jobs.get(path)
        # Nix also stops the builds that it cancels, after the error that caused it.
        if job is None or job.shard is None or path in self.failures or self.nix_errors or path in self.done:
            return
        self.done.add(path)
        shards = {drv for drv, other in self.jobs.items() if other.shard and other.owner == job.owner}
        output.note(f"{job.owner}: {len(shards & self.done)}/{len(shards)} shards done")

    def _log_line(self, path: str, line: str) -> None:
        if line.startswith(_FAILURE):
            job = self.jobs.get(path)
            self.failures[path] = line.removeprefix(_FAILURE) + (
                f" (shard {job.shard})" if job and job.shard else ""
            )
        elif path in self.failures:
            self.failures[path] += f"\n{line}"
        elif path in self.jobs or self.verbose:
            if path != self.last_speaker:
                output.note(f"{self.label(path)}:")
                self.last_speaker = path
            output.note(f"  {line}")
        else:
            self.unshown[path].append(line)

    def message(self, level: int, text: str) -> None:
        if kept := re.fullmatch(r"note: keeping build directory '(.+)'", text):
            self.kept_folders.append(kept[1])
        elif level == _ERROR:
            self.nix_errors.append(text)
        if self.verbose or (level == _WARNING and "restricted setting" not in text):
            output.note(text)

    def error(self) -> BuildError:
        if self.failures:
            return BuildError("\n".join(self.failures.values()))
        errors = [text for text in self.nix_errors if "error:" in text] or self.nix_errors
        first = errors[0] if errors else "Nix stopped without a message. It may have been killed."
        if failed := re.search(r"(?:builder for|Cannot build) '([^']+\.drv)'", first):
            for line in self.unshown[failed[1]]:
                output.note(f"  {line}")
            first = first.replace(failed[1], self.label(failed[1]))
            first = re.split(r";?\s+(?:last \d+ log lines|Last \d+ log lines|Output paths)", first)[0]
        return programs.NixError(first)


def realise(
    derivations: Sequence[str],
    jobs: Mapping[str, Job],
    flags: Sequence[str] = (),
    *,
    done: Iterable[str] = (),
    verbose: bool = False,
) -> None:
    """Build `derivations`. The output of `jobs` is shown; `done` are those of them that need no build."""
    log = attempt(derivations, Log(jobs, verbose, set(done)), flags)
    if log.status != 0:
        raise log.error()


def attempt(derivations: Sequence[str], log: Log, flags: Sequence[str]) -> Log:
    # Debian's Nix comes with the sandbox off. A daemon ignores this unless it trusts the user.
    sandbox = ["--option", "sandbox", "true"] if sys.platform == "linux" else []
    arguments = ["--realise", "--no-gc-warning", "--log-format", "internal-json", *sandbox, *flags]
    with subprocess.Popen(
        programs.command("nix-store", *arguments, *derivations),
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
    log.status = process.returncode
    return log

"""How far each step has come."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from datetime import timedelta

from flakemill.host import output
from flakemill.host.nix.realise import Task

_QUIET_SECONDS = 5


class Progress:
    def __init__(self, tasks: Iterable[Task], waiting: Mapping[int, Task]) -> None:
        """`waiting` are those of the `tasks` that have to run, by number."""
        self._waiting = dict(waiting)
        self._shards = Counter(task.owner for task in tasks for _ in task.shards)
        self._counts: dict[str, Counter[str]] = defaultdict(Counter)
        for task in waiting.values():
            self._counts[task.owner].update(tasks=1, left=1, unmade=len(task.shards))
        self._starts: dict[str, float] = {}
        self._shown: dict[str, str] = {}
        self._last_shown = 0.0

    def end(self, number: int, error: str | None) -> None:
        if task := self._waiting.pop(number, None):
            counts = self._counts[task.owner]
            counts.update(left=-1, unmade=-len(task.shards) * (error is None))
            counts.update(failed=(len(task.shards) or 1) * bool(error), skipped=int(error == ""))

    def show(self, started: Iterable[int], *, is_last: bool = False) -> None:
        now, running = time.monotonic(), Counter[str]()
        for task in filter(None, map(self._waiting.get, started)):
            running[task.owner] += len(task.shards) or 1
            self._starts.setdefault(task.owner, now)
        if not is_last and now < self._last_shown + _QUIET_SECONDS:
            return
        for owner, counts in self._counts.items():
            ended, line = counts["tasks"] - counts["left"], self._line(owner, running[owner])
            if (ended or running[owner]) and line != self._shown.get(owner):
                self._shown[owner], self._last_shown = line, now
                if ended and counts["left"] and owner in self._starts:
                    seconds = (now - self._starts[owner]) / ended * counts["left"]
                    line += f", about {timedelta(seconds=round(seconds))} left"
                output.note(line)

    def _line(self, owner: str, running: int) -> str:
        counts, shards = self._counts[owner], self._shards[owner]
        ended = counts["tasks"] - counts["left"] - counts["skipped"]
        done = f"{shards - counts['unmade']:,}/{shards:,} shards done, " if shards else ""
        tasks = f"{ended:,}/{counts['tasks']:,} tasks"
        return f"{owner}: {done}{running:,} running, {counts['failed']:,} failed ({tasks})"

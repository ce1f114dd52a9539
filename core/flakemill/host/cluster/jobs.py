"""Finding what the cache lacks, and dividing that into jobs: one for each of the plan's tasks."""

from collections import Counter
from collections.abc import Iterable, Iterator
from graphlib import TopologicalSorter
from typing import Any

from flakemill.host import nix, output
from flakemill.host.builds import this_machine
from flakemill.host.cluster import needs, transfer
from flakemill.host.cluster.cache import Cache
from flakemill.host.cluster.job import Build, Job
from flakemill.host.nix import derivations, realise, serve
from flakemill.host.nix.realise import Task
from flakemill.host.project.plan import Plan
from flakemill.host.sources import mirrors
from flakemill.host.sources.location import Location
from flakemill.host.toolchain.locked import ensure_locked

# What so many jobs read, such as a model, stays on a worker for the next of them.
_MANY_READERS = 8


class Jobs:
    def __init__(self, plan: Plan, wanted: Iterable[str], cache: Cache) -> None:
        self._plan, self._cache, self._tasks = plan, cache, plan.tasks()
        self._downloads = {it["storePath"]: it for node in plan.nodes.values() for it in node.downloads}
        self._results = {path for task in self._tasks.values() for path in task.outputs}
        self._wanted, self._mirrors = set(wanted), mirrors.configured()
        self._only_here: set[str] = set()
        self.needs = needs.trace(plan, self._wanted, self._available)
        lacking = self.needs.lacking - (self._downloads.keys() - self._wanted)
        self._waiting = {self.needs.makers[path] for path in lacking & self._results}
        self._readers = Counter(path for inputs in self.needs.inputs.values() for path in inputs)
        self._tools = [
            path for path in self._readers if self.needs.is_tool(path) and path not in self._downloads
        ]

    def _available(self, paths: set[str]) -> set[str]:
        """Workers take downloads from their origin, so those are not looked for."""
        found = self._cache.whole(paths - (self._downloads.keys() - self._wanted))
        results = (paths - found) & self._results
        self._only_here |= (here := results - nix.missing(results))
        return found | here

    def __len__(self) -> int:
        return len(self._waiting)

    def gpus(self) -> set[str]:
        return {gpu for task in self._waiting if (gpu := self._tasks[task].gpu)}

    def supply(self, settings: this_machine.Settings) -> None:
        """Put in the cache what only this machine has or makes: toolchains, scripts and results."""
        lacking = self.needs.lacking
        if tools := lacking.intersection(self._tools):
            for toolchain in self._plan.toolchain_downloads():
                ensure_locked(toolchain)
            makers = {self.needs.makers[path] for path in nix.missing(tools)}
            flags = ["--option", "max-jobs", "auto", *settings.flags(self._plan)]
            realise.realise(sorted(makers), {}, flags, verbose=settings.verbose)
            output.note(f"Copying the toolchain to {self._cache.folder}.")
        with serve.opened() as store:
            transfer.upload(tools | self._only_here | lacking - self.needs.makers.keys(), store, self._cache)

    def in_order(self) -> Iterator[tuple[Task, list[str], Job, list[str]]]:
        """Each task, the derivations of those before it, its job, and what a worker is to keep after it."""
        graph = {task: self._parts(task)[1] for task in self._tasks if task in self._waiting}
        earlier = {
            task: sorted({self.needs.makers.get(it, "") for it in inputs} & self._waiting)
            for task, inputs in graph.items()
        }
        for derivation in TopologicalSorter(earlier).static_order():
            task, (recipes, inputs, downloads) = self._tasks[derivation], self._parts(derivation)
            builds = [Build(it, derivations.text_of(it), self.needs.inputs[it]) for it in recipes]
            results = [path for path in inputs if path in self._results]
            job = Job(task.outputs, inputs, results, list(map(self._download, downloads)), builds, task.gpu)
            shared = [path for it in builds for path in it.inputs if self._readers[path] >= _MANY_READERS]
            yield task, earlier[derivation], job, [*self._tools, *shared]

    def _parts(self, task: str) -> tuple[list[str], list[str], list[str]]:
        """What its job builds, in order, what that takes from the cache, and what it downloads."""
        recipes, inputs, downloads = dict[str, None](), dict[str, None](), dict[str, None]()

        def take(path: str, maker: str | None) -> None:
            if path in self._downloads and path not in self.needs.found:
                downloads[path] = None
            elif maker == task or (maker in self.needs.inputs and maker not in self._tasks):
                if maker and maker not in recipes:
                    for other in self.needs.inputs[maker]:
                        take(other, self.needs.makers.get(other))
                    recipes[maker] = None
            else:
                inputs[path] = None

        take(self._tasks[task].outputs[0], task)
        return list(recipes), list(inputs), list(downloads)

    def _download(self, path: str) -> dict[str, Any]:
        """With this machine's mirror for it, as a worker may have no configuration."""
        mirror = mirrors.mirror_of(self._downloads[path], self._mirrors)
        is_folder = mirror and "://" not in mirror
        return self._downloads[path] | {"mirror": Location(str(mirror)).text if is_folder else mirror}

"""What prepare/plan.nix answers. An owner is a name such as "datasets.snli" or "trainings.model.small"."""

from collections.abc import Iterable
from typing import Any, Literal

from msgspec import Struct

from flakemill._sequences import reached
from flakemill.errors import InvalidValueError
from flakemill.host.nix.realise import Task

# A checked `src`. It has `form`, and that form's options (prepare/options/src.nix).
Source = dict[str, Any]


def family_of(owner: str) -> str:
    """The dataset or training as it is declared, without the entry."""
    return ".".join(owner.split(".")[:2])


class StepOptions(Struct, rename="camel", kw_only=True):
    """The options of a dataset's `prepare`, or of a training. Paths are relative to the repository."""

    directory_path: str | None
    python_path: list[str]
    commands: str
    drop: list[str]
    env: dict[str, str]
    gpu: str | None
    copy_datasets: list[str]
    shards: int | Literal["files"] | None
    operation: str | None = None  # the option that stands in place of `prepare`, with its settings in `env`


class Declaration(Struct, rename="camel", kw_only=True):
    """All that can be said of a dataset or a training without a toolchain."""

    option: str  # where its step is written in the flake
    needs: list[str]  # the owners of what it reads
    src: Source | None
    step: StepOptions | None
    configuration: dict[str, Any] | None
    about: dict[str, str | None]  # a dataset's `license` and `description`
    check_scripts: str | None = None  # the directoryPath of its checks


class Listing(Struct):
    toolchain: str
    nodes: dict[str, Declaration]


class Work(Struct, kw_only=True):
    """A result, and the tasks that make it."""

    path: str
    shards: dict[str, str] | None  # each one's store path
    order: list[str] | None = None  # their ids, as they are read
    tasks: list[Task]  # the result's own is the last

    @property
    def derivation(self) -> str:
        return self.tasks[-1].derivation

    @property
    def parts(self) -> dict[str, str]:
        """The shards. A result that has none is the one part, with the id ""."""
        return self.shards or {"": self.path}


class Frozen(Struct):
    work: Work  # what the node would be if it were not frozen
    content: str  # changes exactly when the frozen bytes do
    stale: bool  # the step's inputs have changed since
    current: list[str]  # the parts whose inputs have not


class Node(Declaration, kw_only=True):
    work: Work
    checks: list[Task] = []  # the last is their verdict, which can be built only if all pass
    frozen: Frozen | None
    origin: Task | None  # tells where a sharded node's data came from, and needs no shard
    scripts: str | None  # directoryPath, in the store
    modules: list[str]  # pythonPath, in the store
    tools: str  # a key of the plan's `tools`
    downloads: list[dict[str, Any]]  # as flakemill.fetch describes them
    local_source: str | dict[str, str] | None  # its copy in the store, or that of each file

    @property
    def path(self) -> str:
        return self.work.path

    @property
    def verdict(self) -> str | None:
        """The store path that exists once its checks have passed."""
        return self.checks[-1].outputs[0] if self.checks else None

    @property
    def thawed(self) -> Work:
        """What it would be if it were not frozen."""
        return self.frozen.work if self.frozen else self.work

    @property
    def is_stale(self) -> bool:
        """Whether it is frozen, and its inputs have changed since."""
        return bool(self.frozen and self.frozen.stale)

    @property
    def tasks(self) -> list[Task]:
        behind = self.frozen.work.tasks if self.frozen else []
        return [*behind, *self.work.tasks, *self.checks, *filter(None, [self.origin])]


class Tools(Struct, rename="camel"):
    """The toolchain with the packages that a step adds."""

    versions: dict[str, str]
    toolchain_downloads: Any  # flakemill.host.toolchain.locked.Downloads, or None


class PlannedToolchain(Struct):
    name: str
    system: str
    declared: str
    core: str
    tasks: list[Task] = []  # those that compile the core


class Plan(Struct):
    """What a build would take."""

    targets: list[str]
    nodes: dict[str, Node]  # the targets and all that they need, by owner
    tools: dict[str, Tools]
    toolchain: PlannedToolchain
    flake: str | None  # Nix's copy of the repository
    # For each dataset whose `src.from` gave way to `--src`: that `from`, and the `starts` of its chain.
    cut: dict[str, dict[str, list[str]]] = {}
    sandboxed: bool = True

    def tasks(self) -> dict[str, Task]:
        """Those of all nodes, by derivation."""
        return {task.derivation: task for node in self.nodes.values() for task in node.tasks}

    def behind(self, owners: Iterable[str]) -> list[str]:
        """These and all that they need."""
        return reached(owners, lambda owner: self.nodes[owner].needs)

    def replaced(self, owners: Iterable[str] | None = None) -> dict[str, str]:
        """The paths that `--src` put in place of the sources of these nodes, by default of all."""
        return {
            family_of(owner).removeprefix("datasets."): src["path"]
            for owner in (self.nodes if owners is None else owners)
            if (src := self.nodes[owner].src) and src["form"] == "local" and src["path"].startswith("/")
        }

    def tasks_making(self, paths: Iterable[str]) -> list[Task]:
        wanted = set(paths)
        return [task for task in self.tasks().values() if not wanted.isdisjoint(task.outputs)]

    def toolchain_downloads(self, nodes: Iterable[Node] | None = None) -> list[Any]:
        """The locked toolchains of these nodes, by default of all."""
        keys = self.tools if nodes is None else dict.fromkeys(node.tools for node in nodes)
        return [downloads for key in keys if (downloads := self.tools[key].toolchain_downloads)]

    def only_target(self, name: str) -> str:
        """The owner that `name` stands for, for a command that takes one result."""
        if len(self.targets) != 1:
            raise InvalidValueError(f"{name} has several results. Name one of: {', '.join(self.targets)}.")
        return self.targets[0]

"""The shape of what prepare/plan.nix answers."""

from typing import Any, Literal, NotRequired, TypedDict

from flakemill.errors import InvalidValueError

# A checked `src`. It has `form`, and that form's options (prepare/options/src.nix).
Source = dict[str, Any]


class Step(TypedDict):
    """The options of a dataset's `prepare`, or of a training. Paths are relative to the repository."""

    directoryPath: str | None
    pythonPath: NotRequired[list[str]]
    commands: str
    drop: list[str]
    env: dict[str, str]
    gpu: str | None
    copyDatasets: list[str]
    pythonPackages: list[str]
    shards: int | Literal["files"] | None
    isDedup: NotRequired[bool]  # the step stands for `dedup`, whose options are in `env`


class Declaration(TypedDict):
    """All that can be said of a dataset or a training without a toolchain."""

    option: str  # where its step is written in the flake
    needs: list[str]  # the owners of what it reads
    src: Source | None
    step: Step | None
    configuration: dict[str, object] | None
    about: NotRequired[dict[str, str | None]]  # a dataset's `license` and `description`


class Listing(TypedDict):
    toolchain: str
    nodes: dict[str, Declaration]


class Buildable(TypedDict):
    derivation: str
    path: str


class Derivations(Buildable):
    shards: dict[str, Buildable] | None
    stages: NotRequired[dict[str, Buildable]]  # what its shards need first, each under a description


class Frozen(TypedDict):
    step: Derivations  # what the node would be if it were not frozen
    content: str  # changes exactly when the frozen bytes do
    stale: bool  # the step's inputs have changed since
    current: list[str]  # the shards whose inputs have not; "" stands for a result without shards


class Node(Declaration, Derivations):
    frozen: NotRequired[Frozen | None]
    origin: NotRequired[Buildable | None]  # tells where a sharded node's data came from, and needs no shard
    scripts: str | None  # directoryPath, in the store
    modules: NotRequired[list[str]]  # pythonPath, in the store
    versions: dict[str, str]
    downloads: list[dict[str, Any]]  # as flakemill.fetch describes them
    toolchainDownloads: Any  # flakemill.host.toolchain.locked.Downloads, or None
    localSource: str | dict[str, str] | None  # its copy in the store, or that of each file


class Toolchain(TypedDict):
    name: str
    system: NotRequired[str]
    declared: str
    core: str


class Plan(TypedDict):
    """What a build would take. An owner is a name such as "datasets.snli" or "trainings.model.small"."""

    targets: list[str]
    nodes: dict[str, Node]  # the targets and all that they need, by owner
    toolchain: Toolchain
    flake: NotRequired[str | None]  # Nix's copy of the repository


def step_of(node: Node) -> Derivations:
    """What the node would be if it were not frozen."""
    return frozen["step"] if (frozen := node.get("frozen")) else node


def is_stale(node: Node) -> bool:
    """Whether it is frozen, and its inputs have changed since."""
    return bool((frozen := node.get("frozen")) and frozen["stale"])


def only_target(plan: Plan, name: str) -> str:
    """The owner that `name` stands for, for a command that takes one result."""
    if len(plan["targets"]) != 1:
        raise InvalidValueError(f"{name} has several results. Name one of: {', '.join(plan['targets'])}.")
    return plan["targets"][0]

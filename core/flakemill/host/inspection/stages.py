"""The sources and results that led to a result, each with the files in which a record may lie."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from flakemill.formats.compression import COMPRESSIONS
from flakemill.formats.names import HIDDEN, format_of, may_hold_records, without_companions
from flakemill.host import nix
from flakemill.host.inspection.record_search import SeenIds
from flakemill.host.inspection.step_inputs import BuiltStep, steps_to
from flakemill.results.history import steps_in_order
from flakemill.results.result import Result
from flakemill.tokens.files import token_prefix

# Other files that are not data, such as pages, are searched whole. In these, that would find nothing.
_OPAQUE = (".npy", ".npz", ".bin", ".pt", ".pdf", ".doc", ".docx", *COMPRESSIONS)
_TOKENIZER = re.compile(r"tokenizer[^/]*\.(pkl|pickle|model)$")


@dataclass
class Stage:
    name: str
    reads: list[str] = field(default_factory=list)  # the names of other stages
    step: BuiltStep | None = None
    folder: Path | None = None
    aliases: list[str] = field(default_factory=list)  # the datasets that only name this one
    records: dict[str, Path] = field(default_factory=dict)
    tokens: dict[str, Path] = field(default_factory=dict)  # each pair by its `.bin`
    splits: dict[str, str | None] = field(default_factory=dict)  # by file
    shards: dict[str, str] = field(default_factory=dict)  # by file, if a list has made a shard of each
    ids: SeenIds = field(default_factory=SeenIds)
    unsearched: dict[str, None] = field(default_factory=dict)  # what cannot be looked at, and why

    def names_of(self, file: str) -> list[str]:
        """What `with_ids` may have called the file: read by itself, beside other inputs, or in a list."""
        names = [file, f"shards/{self.shards[file]}/{file}" if file in self.shards else file]
        own = [self.name, *self.aliases]
        for dataset in *own, *(name.partition(".")[0] for name in own):  # a flake may leave out the entry
            is_sharded = file.startswith("shards/")
            names.append(f"{dataset}/{file}")
            names.append(file.replace("/", f"/{dataset}.", 1) if is_sharded else f"shards/{dataset}/{file}")
        return names

    def add(self, result: Result) -> "Stage":
        self.folder = result.path
        if not result.path.is_dir():
            self.add_files({result.path.name: result.path})
            return self
        # Those that its manifest lists too, so that a file which is gone is not passed over.
        listed = result.manifest.files if result.manifest else {}
        files = {name: result.path / name for name in listed} | result.files
        tables = [*result.tables, *result.token_tables]
        self.splits = {name: table.split for table in tables for name in table.files}
        self.tokens = {name: files[name] for table in result.token_tables for name in table.files}
        for table in result.pickle_tables:
            self.unsearched |= dict.fromkeys(f"{name} is a pickle" for name in table.files)
        others = (name for name in files if not (token_prefix(files[name]) or _TOKENIZER.search(name)))
        self.add_files({name: files[name] for name in others})
        return self

    def add_files(self, files: dict[str, Path]) -> None:
        visible = [name for name in files if not any(map(HIDDEN.fullmatch, name.lower().split("/")))]
        for name in dict.fromkeys([*without_companions(visible), *(it for it in files if it in self.splits)]):
            if format_of(name) or not (may_hold_records(name, None) or name.lower().endswith(_OPAQUE)):
                self.records[name] = files[name]
            else:
                self.unsearched[f"{name} is in no format that can be searched"] = None


def stages_to(folder: Path, planned: Mapping[str, str], label: str) -> dict[str, Stage]:
    """By name, each after those that it reads. `label` is for a folder that no step made."""
    if (result := Result(folder)).manifest is None:
        return {label: Stage(label).add(result)}
    last = BuiltStep.at(folder, planned)
    steps = steps_to(last)
    history = steps_in_order(last.manifest)
    meant: dict[str, str] = {}  # the dataset whose files each one has
    for name, step in history.items():
        is_alias = name not in steps and step.uses and step.content is None
        meant[name] = meant.get(step.uses[0], name) if is_alias else name
    sources = {meant.get(it.name, it.name): it for step in steps.values() for it in _sources_of(step)}
    stages: dict[str, Stage] = {}
    for name, step in history.items():
        if meant[name] != name:
            stages[meant[name]].aliases.append(name)
            continue
        if name not in steps and name in sources and step.commands is None:
            stages[name] = replace(sources[name], name=name)
            continue
        own_source = [_source_name(name)] if step.source and step.source.get("form") != "from" else []
        for source in own_source if step.commands is not None else ():
            stages[source] = sources.get(source) or _absent(source)
        inputs = dict.fromkeys(meant.get(other, other) for other in (*own_source, *step.uses))
        reads = [other for other in inputs if other in stages]
        if name in steps:
            stages[name] = Stage(name, reads, steps[name]).add(Result(steps[name].folder))
        else:
            stages[name] = _absent(name, *reads)
    return stages


def _source_name(dataset: str) -> str:
    return f"{dataset}'s source"


def _absent(name: str, *reads: str) -> Stage:
    return Stage(name, list(reads), unsearched={"its files are not at hand": None})


def _sources_of(step: BuiltStep) -> Iterator[Stage]:
    """What it read that no step made, as far as the store still holds it."""
    for item in step.given():
        pin = item["pin"]
        if pin["form"] == "from" and "declared" not in pin:
            continue
        stage = Stage(pin["name"] if pin["form"] == "from" else _source_name(step.manifest.dataset))
        is_whole = item["folder"] and nix.real_path(item["folder"]).exists()
        if is_whole:
            stage.add(Result(nix.real_path(item["folder"])))
        for shard, links in {} if is_whole else step.files_of_shards.items():
            if not step.reads_a_list or shard.rpartition(".")[0] == stage.name:
                stage.add_files({name: nix.real_path(path) for name, path in links.items()})
                stage.shards |= dict.fromkeys(links, shard)
        if is_whole or stage.shards:
            yield stage

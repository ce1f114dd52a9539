"""The package's folders import in one direction, and keep out of each other's private names."""

import ast
import re
from collections import defaultdict, namedtuple
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import flakemill
from support.project import CHECKOUT

PACKAGE = CHECKOUT / "core/flakemill"
# From the top down. Modules of the root package, such as `errors`, lie below them all.
FOLDERS = [
    "cli",
    "host",
    "fetch",
    "corpus",
    "builder",
    "loading",
    "results",
    "curation",
    "tokenizers",
    "tokens",
    "records",
    "formats",
    "_native",
]
ABOVE_ALL = ("__init__.py", "__main__.py", "opening.py")
HOST_FOLDERS = ["handover", "inspection", "cluster", "builds", "sources", "toolchain", "project", "nix"]
MODULES = sorted(
    file.relative_to(PACKAGE)
    for file in PACKAGE.rglob("*")
    if file.suffix in (".py", ".pyx", ".pxd", ".pxi")
    and file.relative_to(PACKAGE).as_posix() not in ABOVE_ALL
)
HOMES = {name: folder for folder, names in flakemill._EXPORTS.items() for name in names}


def imported(source):
    """The parts of each imported name below `flakemill`, with public names traced to their folder."""
    statements = re.findall(r"(?m)^ *((?:from|import) flakemill\b(?:[^(\n]|\([^)]*\))*)", source)
    nodes = [ast.parse(statement.replace(" cimport ", " import ")).body[0] for statement in statements]
    names = [
        f"{getattr(node, 'module', '')}.{alias.name}".lstrip(".") for node in nodes for alias in node.names
    ]
    if "flakemill" in names:
        names += re.findall(r"\bflakemill\.\w+", source)
    paths = [name.split(".")[1:] for name in names if name != "flakemill"]
    return [[HOMES.get(path[0], path[0]), *path[1:]] for path in paths]


def depth(name):
    return FOLDERS.index(name) if name in FOLDERS else len(FOLDERS)


@pytest.mark.parametrize(
    "source",
    [
        "from flakemill import Tensor",
        "import flakemill\nflakemill.Tensor",
        "def f():\n    from flakemill import (\n        loading,\n    )",
        "from flakemill.loading.order cimport shuffle",
    ],
)
def test_an_import_is_seen_however_it_is_written(source):
    assert [path[0] for path in imported(source)] == ["loading"]


def test_every_folder_has_a_place():
    assert {module.parts[0] for module in MODULES if len(module.parts) > 1} <= set(FOLDERS)


def test_imports_point_down():
    upward = [
        (str(module), path)
        for module in MODULES
        for path in imported((PACKAGE / module).read_text())
        if depth(path[0]) < depth(module.parts[0])
    ]
    assert upward == []


def folder_imports():
    """The other folders that each one imports from. A subfolder is a folder of its own."""
    found = defaultdict(set)
    for module in MODULES:
        for path in imported((PACKAGE / module).read_text()):
            folder = next(it for it in (Path(*path), *Path(*path).parents) if (PACKAGE / it).is_dir())
            if folder != module.parent:
                found[module.parent.as_posix()].add(folder.as_posix())
    return found


def test_no_folders_import_each_other_however_far_round():
    imports = folder_imports()
    assert "host/nix" in imports["host/builds"]
    TopologicalSorter(imports).prepare()  # whose error names the cycle


def test_the_hosts_folders_import_downward():
    imports, folders = folder_imports(), [f"host/{name}" for name in HOST_FOLDERS]
    upward = {folder: imports[folder] & set(folders[:place]) for place, folder in enumerate(folders)}
    assert not any(upward.values()), upward


def test_the_command_line_leaves_the_work_to_others():
    work = re.compile(r"import (subprocess|shutil|tempfile|pyarrow|numpy)|\.(mkdir|unlink|rename)\(")
    files = [module for module in MODULES if module.parts[0] == "cli"]
    assert files
    assert [str(file) for file in files if work.search((PACKAGE / file).read_text())] == []


def test_only_one_folder_calls_nix():
    call = re.compile(
        r"""(run|command|complete|Popen)\(\s*\[?"nix|\b(nix|programs)\.(run|command|complete)\("""
    )
    callers = {module.parent.as_posix() for module in MODULES if call.search((PACKAGE / module).read_text())}
    assert callers == {"host/nix"}


def test_private_names_stay_in_their_folder():
    def owner(path):
        private = [index for index, part in enumerate(path) if part.startswith("_")]
        above = path[: private[-1]] if private else []
        return [part for end, part in enumerate(above, 1) if PACKAGE.joinpath(*above[:end]).is_dir()]

    reaching = [
        (str(module), path)
        for module in MODULES
        for path in imported((PACKAGE / module).read_text())
        if list(module.parts[: len(owner(path))]) != owner(path)
    ]
    assert reaching == []


def test_private_members_stay_in_their_folder():
    defined, used = {}, set()
    for module in MODULES:
        text, folder = (PACKAGE / module).read_text(), module.parts[0]
        for name in re.findall(r"(?:def |self\.|cls\.)(_[a-z]\w*)", text):
            defined.setdefault(name, set()).add(folder)
        code = re.sub(r"\bflakemill\.[\w.]+", "", text)
        used |= {(folder, name) for name in re.findall(r"(?<!self)(?<!cls)\.(_[a-z]\w*)", code)}
    defined = {name: folders for name, folders in defined.items() if name not in dir(namedtuple("Any", []))}
    assert sorted((folder, name) for folder, name in used if folder not in defined.get(name, {folder})) == []

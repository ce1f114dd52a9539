"""The public interface: what is exported, what the manual lists, and what an import costs."""

import re
import runpy
import subprocess
import sys
from importlib import import_module

import pytest

import flakemill
from flakemill.cli.main import COMMANDS
from support.project import CHECKOUT


def test_the_python_reference_is_current_and_has_every_public_name():
    page = (CHECKOUT / "docs/reference/python.md").read_text()
    generator = runpy.run_path(str(CHECKOUT / "tools/python_reference.py"))
    assert page == generator["page"](), "run `python -m tools.python_reference`"
    assert sorted(["FlakemillError", *re.findall(r"(?m)^### `(\w+)`", page)]) == flakemill.__all__


def test_the_public_names_load_no_heavy_library():
    code = "import sys; from flakemill import *; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert {"datasets", "pyarrow", "tokenizers", "jinja2", "torch", "typer", "rich"}.isdisjoint(loaded)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_has_an_example_and_a_line_in_the_manual(name):
    assert f"Example: flakemill {name}" in import_module(f"flakemill.cli.commands.{name}").command.__doc__
    assert f"\n| `{name}" in (CHECKOUT / "docs/reference/commands.md").read_text()

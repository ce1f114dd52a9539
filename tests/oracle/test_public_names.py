"""The public interface: what is exported, what the manual lists, and what an import costs."""

import re
import subprocess
import sys
from importlib import import_module

import pytest

import flakemill
from flakemill.cli.main import COMMANDS
from support.project import CHECKOUT


def test_the_manual_lists_exactly_the_public_names():
    rows = re.findall(r"(?m)^\| (`.*?`) \|", (CHECKOUT / "docs/reference/python.md").read_text())
    assert sorted(re.findall(r"`(\w+)`", " ".join(rows))) == sorted(flakemill.__all__)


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

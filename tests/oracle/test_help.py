"""The help of every command."""

import inspect
import sys
from importlib import import_module

import pytest

from flakemill.cli import main


@pytest.mark.parametrize("name", main.COMMANDS)
def test_a_command_prints_all_of_its_help(name, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["flakemill", name, "--help"])
    with pytest.raises(SystemExit, match="0"):
        main.main()
    printed = "".join(capsys.readouterr().out.split())
    command = import_module(f"flakemill.cli.commands.{name}").command
    notes = (
        getattr(it.annotation, "__metadata__", ()) for it in inspect.signature(command).parameters.values()
    )
    texts = [command.__doc__, *(note.help for each in notes for note in each if note.help)]
    assert [text for text in texts if "".join(text.split()) not in printed] == []

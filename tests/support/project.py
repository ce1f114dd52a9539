"""A user's repository with a flake, for tests on real Nix."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from flakemill.results.history import whole_manifest

CHECKOUT = Path(__file__).absolute().parents[2]
_LIBRARY = ("flake.nix", "flake.lock", "flakemill.lock.json", "pyproject.toml", "prepare", "core", "datasets")


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    return subprocess.run(
        ["git", *identity, *arguments], cwd=folder, check=True, capture_output=True, text=True
    ).stdout


def prefer(library, toolchain):
    """Make "auto" mean this toolchain on any Nix. Tests have no binary cache, and would compile nixpkgs."""
    entry = library / "prepare/default.nix"
    text, count = re.subn(r"(?m)^  automatic = .*", f'  automatic = "{toolchain}";', entry.read_text())
    assert count == 1
    entry.write_text(text)


def snapshot_library(target):
    """Commit the working tree's library to a repository of its own, so that tests see unsaved work."""
    listing = git(CHECKOUT, "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", *_LIBRARY)
    for name in filter(None, listing.split("\0")):
        if (CHECKOUT / name).exists():
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            (target / name).write_bytes((CHECKOUT / name).read_bytes())
    prefer(target, "locked")
    git(target, "init", "-q", "-b", "main")
    git(target, "add", "-A")
    git(target, "commit", "-qm", "library")
    return target


class Project:
    """Commands return a CompletedProcess. With `ok=True` they must succeed, with `ok=False` fail."""

    def __init__(self, folder, library):
        self.folder = folder
        self.library = library
        self.env = {}
        folder.mkdir(parents=True)
        git(folder, "init", "-q", "-b", "main")
        self.write(".gitignore", "result*\n")

    def write(self, name, content, track=True):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        if track:
            git(self.folder, "--literal-pathspecs", "add", "--", name)
        return path

    def declare(self, body, toolchain="locked"):
        """Write flake.nix, with `body` as the content of mkFlake's argument."""
        named = f'toolchain = "{toolchain}";' if toolchain else ""
        self.write(
            "flake.nix",
            f"""{{
              inputs.flakemill.url = "git+file://{self.library}?ref=main";
              outputs = {{ flakemill, ... }}: flakemill.lib.mkFlake {{
                {named}
                {body}
              }};
            }}
            """,
        )

    def commit(self):
        git(self.folder, "add", "-A")
        git(self.folder, "commit", "-qm", "change")
        return git(self.folder, "rev-parse", "HEAD").strip()

    def start(self, *command, env=None):
        return subprocess.Popen(
            [str(part) for part in command],
            cwd=self.folder,
            env=os.environ | self.env | (env or {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run(self, *command, ok=True, env=None):
        with self.start(*command, env=env) as process:
            stdout, stderr = process.communicate()
        assert ok is None or (process.returncode == 0) == ok, f"{command}\n{stdout}\n{stderr}"
        return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)

    def flakemill(self, *arguments, **options):
        return self.run(sys.executable, "-m", "flakemill", *arguments, **options)

    def nix(self, *arguments, **options):
        return self.run("nix", *arguments, **options)

    def build(self, name, *arguments, **options):
        """`flakemill build`; returns the result's path."""
        return Path(self.flakemill("build", name, *arguments, **options).stdout.strip())

    def nix_build(self, attribute, *arguments, **options):
        """Plain `nix build`; returns the result's path."""
        done = self.nix("build", "--json", f".#{attribute}", *arguments, **options)
        return Path(json.loads(done.stdout)[0]["outputs"]["out"])

    def path_of(self, attribute):
        """The store path that `attribute` would have. Builds nothing."""
        return Path(self.nix("eval", "--raw", f".#{attribute}.outPath").stdout)


def manifest_of(result):
    """As plain data, with every step before it."""
    return whole_manifest(result).as_json()

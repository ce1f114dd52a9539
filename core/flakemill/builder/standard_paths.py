"""Giving a build /bin/sh, /bin/bash and /usr/bin/env, which are the toolchain's own programs.

Nix's sandbox lacks them, or has the /bin/sh that came with Nix, and only a trusted user may change that. So
the builder moves to a view of the files of its own making, which needs no privilege.

Building a wheel runs this file without the package, so it imports nothing from flakemill.
"""

import ctypes
import os
import shutil
import struct
import subprocess
import sys
from pathlib import Path

PROGRAMS = {"/bin/sh": "bash", "/bin/bash": "bash", "/usr/bin/env": "env"}
UNAVAILABLE = (
    "This machine forbids the user namespace in which flakemill gives a step /bin/sh and /usr/bin/env. "
    "Run the command with `bash -c`, or allow that namespace, as the guide to toolchains describes."
)

_NEW_USER_AND_MOUNTS = 0x10000000 | 0x20000
_BIND, _RECURSIVE, _UNBINDABLE, _DETACH = 0x1000, 0x4000, 0x20000, 2
_LANDLOCK_CREATE, _LANDLOCK_ADD, _LANDLOCK_RESTRICT = 444, 445, 446
_EXECUTE, _MOVE_BETWEEN_FOLDERS, _PATH_BENEATH = 1, 1 << 13, 1

# These two report a missing shell only in a status, which few callers read.
_REFUSING_LIBRARY = f"""
#include <stdio.h>
#include <unistd.h>
static void refuse(const char *command) {{
    fprintf(stderr, "cannot run `%s` with /bin/sh. {UNAVAILABLE}\\n", command);
    _exit(126);
}}
int system(const char *command) {{ if (command) refuse(command); return 0; }}
FILE *popen(const char *command, const char *mode) {{ refuse(command); return 0; }}
"""


def _call(function: str, *arguments: bytes | int | None) -> int:
    result: int = getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments)
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")
    return result


def _mirror(folder: Path, root: Path, links: dict[Path, str]) -> None:
    """Show what is in `folder` at the same place below `root`, with `links` in place of the files there."""
    for entry in folder.iterdir() if folder.is_dir() else ():
        twin = root / entry.relative_to("/")
        if entry in links:
            continue
        if entry.is_symlink():
            twin.symlink_to(entry.readlink())
        elif any(entry in link.parents for link in links):
            twin.mkdir()
            _mirror(entry, root, links)
        else:
            twin.mkdir() if entry.is_dir() else twin.touch()
            _call("mount", bytes(entry), bytes(twin), None, _BIND | _RECURSIVE, None)


def _enter_own_root(root: Path) -> None:
    links = {
        Path(path).parent.resolve() / Path(path).name: str(shutil.which(name))
        for path, name in PROGRAMS.items()
    }
    user, group, start = os.getuid(), os.getgid(), Path.cwd()
    _call("unshare", _NEW_USER_AND_MOUNTS)
    for name, text in (
        ("setgroups", "deny"),
        ("uid_map", f"{user} {user} 1"),
        ("gid_map", f"{group} {group} 1"),
    ):
        Path("/proc/self", name).write_text(text)
    _call("mount", b"none", bytes(root), b"tmpfs", 0, b"mode=755")
    _call("mount", None, bytes(root), None, _UNBINDABLE, None)  # or it would hold a copy of itself
    _mirror(Path("/"), root, links)
    for path, program in links.items():
        (root / path.relative_to("/")).parent.mkdir(parents=True, exist_ok=True)
        (root / path.relative_to("/")).symlink_to(program)
    # Unlike chroot, this leaves the commands free to make namespaces of their own.
    os.chdir(root)
    try:
        _call("pivot_root", b".", b".")
        _call("umount2", b".", _DETACH)
    finally:
        os.chdir(start)


def _forbid_other_programs() -> None:
    """Have Landlock refuse to start anything in /bin and /usr, as the result must not depend on it."""
    # A rule set forbids moving files between folders unless it names that right.
    rights = _EXECUTE | _MOVE_BETWEEN_FOLDERS
    rules = _call("syscall", _LANDLOCK_CREATE, struct.pack("=Q", rights), 8, 0)
    for folder in Path("/").iterdir():
        if folder.is_dir() and folder.name not in ("bin", "usr"):
            rule = struct.pack("=Qi", rights, os.open(folder, os.O_PATH))
            _call("syscall", _LANDLOCK_ADD, rules, _PATH_BENEATH, rule, 0)
    _call("syscall", _LANDLOCK_RESTRICT, rules, 0)


def provide(scratch: Path) -> dict[str, str]:
    """Make the paths work for this process and its children, or else make every use of them fail.

    Call it before any thread starts. Returns the variables that the children need.
    """
    if sys.platform != "linux":
        return {}
    (scratch / "root").mkdir(parents=True)
    try:
        _enter_own_root(scratch / "root")
        return {}
    except OSError:
        pass
    library = scratch / "no-shell.so"
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-", "-o", library], input=_REFUSING_LIBRARY.encode(), check=True
    )
    if any(map(os.path.exists, PROGRAMS)):
        try:
            _forbid_other_programs()
        except OSError:
            print("flakemill: warning: /bin/sh is this machine's, and not the toolchain's.", file=sys.stderr)
    return {"LD_PRELOAD": str(library)}

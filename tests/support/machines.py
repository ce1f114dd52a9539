"""Other machines, as far as one machine can play them: stores, an SSH builder, GPUs, disks and users."""

import getpass
import os
import shlex
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pytest

from flakemill.host.toolchain import locked
from support.project import CHECKOUT

NOBODY = 65534


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command}\n{done.stderr}"
    return done.stdout


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.02)


@cache
def toolchain_paths(library):
    """What steps run in: the locked toolchain and the core, built if need be."""
    options = ["--argstr", "system", "x86_64-linux", "--argstr", "toolchain", "locked", "--attr", "closure"]
    built = run(
        "nix-build", "--no-out-link", *options, library / "prepare/toolchains/environment.nix"
    ).split()
    built += [layer["path"] for layer in locked.own_downloads()["built"]]
    return tuple(run("nix-store", "--query", "--requisites", *built).split())


def new_store(folder, paths=()):
    """A store that holds `paths`. Its files are hard links where possible, as copying them is slow."""
    target = folder / "nix/store"
    target.mkdir(parents=True)
    if paths:
        if subprocess.run(["cp", "-al", *paths, target], capture_output=True).returncode != 0:
            run("cp", "-a", *paths, target)
        run("nix-store", "--store", folder, "--load-db", input=run("nix-store", "--dump-db", *paths))
    return folder


def holds(store, path):
    return not run("nix-store", "--store", store, "--check-validity", "--print-invalid", path)


def stand_in_gpu(root):
    """A tree with NVIDIA's layout. Its devices read as zeros, and its libcuda's cuInit returns 7."""
    (root / "dev").mkdir(parents=True)
    for name in ("nvidia0", "nvidiactl", "nvidia-uvm"):
        (root / "dev" / name).symlink_to("/dev/zero")
    libraries = root / "usr/lib64"
    libraries.mkdir(parents=True)
    source = "int cuInit(unsigned flags) { return 7; }"
    run("cc", "-shared", "-nostdlib", "-xc", "-", "-o", libraries / "libcuda.so.580.1", input=source)
    (libraries / "libcuda.so.1").symlink_to("libcuda.so.580.1")
    (libraries / "libc.so.6").write_text("The host's C library, which would break every program of a step.")
    return root


def executable(path, text):
    path.write_text(text)
    path.chmod(0o755)
    return path


def with_settings(*lines):
    """The environment for further lines of nix.conf."""
    return {"NIX_CONFIG": "\n".join([os.environ.get("NIX_CONFIG", ""), *lines])}


@contextmanager
def ssh_server(folder, settings):
    """A real sshd on loopback, whose Nix has these settings. Yields the environment that reaches it."""
    sshd = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
    if not sshd:
        pytest.skip("sshd is not installed (Debian: openssh-server)")
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)
    for key in ("host", "client"):
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (folder / "nix.conf").write_text(settings)
    (folder / "known_hosts").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    programs = Path(shutil.which("nix-store")).parent
    (folder / "sshd_config").write_text(f"""
        ListenAddress 127.0.0.1:{port}
        HostKey {folder}/host
        AuthorizedKeysFile {folder}/client.pub
        PasswordAuthentication no
        KbdInteractiveAuthentication no
        UsePAM yes
        StrictModes no
        PidFile none
        SetEnv HOME={folder} NIX_USER_CONF_FILES={folder}/nix.conf PATH={programs}:/usr/bin:/bin
    """)
    (folder / "ssh_config").write_text(f"""
        Port {port}
        User {getpass.getuser()}
        IdentityFile {folder}/client
        IdentitiesOnly yes
        IdentityAgent none
        UserKnownHostsFile {folder}/known_hosts
        BatchMode yes
    """)
    log = folder / "sshd.log"
    log.touch()
    with subprocess.Popen([sshd, "-D", "-f", folder / "sshd_config", "-E", log]) as server:
        try:
            wait_for(lambda: "listening" in log.read_text() or server.poll() is not None)
            assert server.poll() is None, log.read_text()
            yield {"NIX_SSHOPTS": f"-F {folder}/ssh_config"}
        finally:
            server.terminate()


@contextmanager
def own_mounts():
    """A mount namespace that ends with the block. Yields the words that run a command in it."""
    if os.geteuid() != 0:
        pytest.skip("only root can mount a file system, or become another user")
    command = ["unshare", "--mount", "sh", "-c", "echo; exec cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline()
        # The working directory is entered again by name, so that it is the namespace's.
        yield ["sh", "-c", 'exec nsenter --mount="$0" env -C "$PWD" "$@"', f"/proc/{holder.pid}/ns/mnt"]


@contextmanager
def unprivileged_user(folder, *readable):
    """Yields the words that run a command as a user with no rights, whose home is `folder`/home.

    Python, the checkout and pytest's folders may lie below one that only root can enter. In the user's own
    mounts, such a folder is replaced by one that holds nothing but them.
    """
    with own_mounts() as inside:
        wanted = {Path(path).resolve() for path in (sys.base_prefix, sys.prefix, CHECKOUT, folder, *readable)}
        closed = {parent for path in wanted for parent in path.parents if not parent.stat().st_mode & 1}
        script = ["set -e", "umask 022"]
        for number, path in enumerate(sorted(wanted), 3):
            script.append(f"exec {number}<{shlex.quote(str(path))}")
        script += [shlex.join(["mount", "-t", "tmpfs", "none", str(path)]) for path in _outermost(closed)]
        for number, path in enumerate(sorted(wanted), 3):
            if closed.intersection(path.parents):
                script.append(shlex.join(["mkdir", "-p", str(path)]))
                script.append(shlex.join(["mount", "-c", "--bind", f"/proc/self/fd/{number}", str(path)]))
        # A daemon of this machine is not this user's.
        script.append("[ ! -d /nix/var/nix/daemon-socket ] || mount -t tmpfs none /nix/var/nix/daemon-socket")
        run(*inside, "bash", "-c", "\n".join(script), cwd="/")

        (folder / "home").mkdir(exist_ok=True)
        for path in (folder, *readable):
            path.chmod(0o755)
        # Hard links are shared with this machine's store, and stay as they are.
        run(
            "find",
            folder,
            "(",
            "-type",
            "d",
            "-o",
            "-links",
            "1",
            ")",
            "-exec",
            "chown",
            "-h",
            NOBODY,
            "{}",
            "+",
        )
        (folder / "home/.gitconfig").write_text("[safe]\ndirectory = *\n")
        kept = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
        variables = kept | {"HOME": str(folder / "home"), "NIX_CONFIG": "substituters =\nflake-registry ="}
        drop = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
        yield [*inside, *drop, "env", "-i", *(f"{name}={value}" for name, value in variables.items())]


def _outermost(folders):
    return sorted(folder for folder in folders if not folders.intersection(folder.parents))


def files_of(folder):
    """Each file's bytes, through links."""
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}

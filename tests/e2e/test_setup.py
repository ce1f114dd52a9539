"""`flakemill setup` and Nix's installation, with a stand-in for apt."""

import shutil
import sys

import pytest

STOCK = "# as Debian ships it\nsandbox = false\n"


@pytest.fixture
def machine(project, tmp_path):
    """A project on a machine whose Nix configuration is its own, with flakes and the sandbox off."""
    for folder in ("etc", "bin", "home"):
        (tmp_path / folder).mkdir()
    project.env = {
        "NIX_CONFIG": "",
        "NIX_CONF_DIR": str(tmp_path / "etc"),
        "XDG_CONFIG_HOME": str(tmp_path / "home"),
        "XDG_CONFIG_DIRS": str(tmp_path / "home"),
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
    }
    return project


def program(folder, name, script):
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)


def ensure_nix(machine, tmp_path, uid=0):
    """Run the installation with nothing on PATH but the stand-ins, and return what it said."""
    for tool in ("env", "tee", "ln"):
        (tmp_path / "bin" / tool).symlink_to(shutil.which(tool))
    script = f"""if True:
        import os, sys
        from flakemill.host.nix import installation
        installation.PROFILES = ()
        os.geteuid = lambda: {uid}
        try:
            installation.ensure_nix()
        except installation.BuildError as error:
            sys.exit(f"refused: {{error}}")
    """
    return machine.run(sys.executable, "-c", script, env={"PATH": str(tmp_path / "bin")}, ok=None).stderr


def stand_in_apt(tmp_path):
    install = f"ln -s {shutil.which('nix')} {tmp_path}/bin/nix; [ -e {tmp_path}/etc/nix.conf ] ||"
    install += f" printf '{STOCK}' > {tmp_path}/etc/nix.conf"
    program(
        tmp_path / "bin", "apt-get", f'echo "$@" >> {tmp_path}/log; [ "$1" = install ] || exit 0; {install}'
    )


def test_a_missing_nix_comes_from_debian_with_flakes_and_the_sandbox_on(machine, tmp_path):
    stand_in_apt(tmp_path)
    said = ensure_nix(machine, tmp_path)
    assert "installing Debian's nix-bin" in said
    assert "refused" not in said
    assert "nix-bin" in (tmp_path / "log").read_text()
    settings = machine.nix("show-config").stdout.splitlines()
    assert "sandbox = true" in settings
    assert machine.nix("eval", "--expr", "builtins ? getFlake").stdout == "true\n"


def test_a_configuration_that_was_there_before_nix_stays(machine, tmp_path):
    stand_in_apt(tmp_path)
    (tmp_path / "etc/nix.conf").write_text("cores = 1\n")
    ensure_nix(machine, tmp_path)
    assert (tmp_path / "bin/nix").exists()
    assert (tmp_path / "etc/nix.conf").read_text() == "cores = 1\n"


def test_a_user_who_is_not_root_goes_through_sudo_and_joins_the_group(machine, tmp_path):
    stand_in_apt(tmp_path)
    program(tmp_path / "bin", "sudo", f'echo sudo "$@" >> {tmp_path}/log; exec "$@"')
    assert "newgrp nix-users" in ensure_nix(machine, tmp_path, uid=1000)
    assert "sudo usermod --append --groups nix-users" in (tmp_path / "log").read_text()


@pytest.mark.parametrize("apt", [None, "echo E: no such package >&2; exit 100"])
def test_elsewhere_it_points_to_the_official_installer(machine, tmp_path, apt):
    if apt:
        program(tmp_path / "bin", "apt-get", apt)
    said = ensure_nix(machine, tmp_path)
    assert "refused" in said
    assert "https://nixos.org/download/" in said
    assert ("no such package" in said) == bool(apt)


def test_an_existing_configuration_changes_only_when_asked(machine, tmp_path):
    (tmp_path / "etc/nix.conf").write_text(STOCK)
    own = tmp_path / "home/nix/nix.conf"
    own.parent.mkdir()
    own.write_text("cores = 1")
    own.chmod(0o600)

    assert "--configure-nix" in machine.flakemill("setup").stderr
    assert own.read_text() == "cores = 1"

    machine.flakemill("setup", "--configure-nix")
    assert {"sandbox = true", "cores = 1"} <= set(machine.nix("show-config").stdout.splitlines())
    assert own.stat().st_mode & 0o777 == 0o600
    assert (tmp_path / "etc/nix.conf").read_text() == STOCK
    assert machine.flakemill("setup", "--configure-nix").stderr == "Nix and the locked toolchain are ready.\n"


def test_only_the_default_binary_cache_is_left_out(project):
    script = "from flakemill.host import nix; print(*nix.substituter_flags())"
    settings = {"NIX_CONFIG": "substituters = https://cache.nixos.org/ file:///ours"}
    assert (
        project.run(sys.executable, "-c", script, env=settings).stdout
        == "--option substituters file:///ours\n"
    )

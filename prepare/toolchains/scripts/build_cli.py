"""Builds `flakemill` for `nix run`. Usage: build_cli.py LIBRARY BASH CERTIFICATES COMPILED..."""

import compileall
import os
import re
import runpy
import shutil
import sys
import tomllib
from pathlib import Path
from py_compile import PycInvalidationMode

# Nix, Git and ssh are the user's own, so the toolchain's programs come last.
COMMAND = """#!{bash}
unset PYTHONHOME
export PYTHONPATH={libraries} PYTHONNOUSERSITE=1 PYTHONDONTWRITEBYTECODE=1 PATH=$PATH:{programs}
export SSL_CERT_FILE=${{SSL_CERT_FILE:-${{NIX_SSL_CERT_FILE:-{certificates}}}}}
exec {python} -P -m flakemill "$@"
"""


def main(library: str, bash: str, certificates: str, *compiled: str) -> None:
    out = Path(os.environ["out"])
    packages = out / "site-packages"
    runpy.run_path(f"{library}/core/flakemill/host/library.py")["install"](Path(library), packages)
    for folder in compiled:
        for module in Path(folder).rglob("*.so"):
            shutil.copy(module, packages / module.relative_to(folder))
    mode = PycInvalidationMode.UNCHECKED_HASH
    compileall.compile_dir(packages, rx=re.compile("/_flake/"), quiet=1, invalidation_mode=mode)

    version = tomllib.loads(Path(library, "pyproject.toml").read_text())["project"]["version"]
    metadata = packages / f"flakemill-{version}.dist-info" / "METADATA"
    metadata.parent.mkdir()
    metadata.write_text(f"Metadata-Version: 2.1\nName: flakemill\nVersion: {version}\n")

    command = out / "bin" / "flakemill"
    command.parent.mkdir()
    command.write_text(
        COMMAND.format(
            bash=bash,
            libraries=f"{packages}:{os.environ['PYTHONPATH']}".rstrip(":"),
            programs=os.environ["PATH"],
            certificates=certificates,
            python=sys.executable,
        )
    )
    command.chmod(0o755)


if __name__ == "__main__":
    main(*sys.argv[1:])

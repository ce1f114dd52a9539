"""What steps and the shell run in."""

import json
import shutil
import subprocess
import tomllib

import pytest

from support.project import CHECKOUT, manifest_of

CYTHON = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["build-system"]["requires"][-1].split("==")[
    1
]

COUNT = """
cdef int twice(int value) {clause} nogil:
    return 2 * value

def count(int value):
    with nogil:
        value = twice(value)
    return value
"""

COMPILING = """
datasets.compiled.prepare = {
  directoryPath = ./recipe;
  drop = [ "*.txt" "*.so" ];
  commands = ''
    flakemill-cythonize count.pyx
    python -c 'import count, Cython; print(count.count(21), Cython.__version__)' > module.txt
    python -c 'import hypothesis, pytest'
    cc main.c && ./a.out > program.txt
  '';
};
"""


def evaluate(library, attribute):
    entry = library / "prepare/toolchains/environment.nix"
    environment = f'import {entry} {{ system = "x86_64-linux"; toolchain = "locked"; }}'
    command = ["nix", "eval", "--impure", "--json", "--expr", f"({environment}).{attribute}"]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture
def copy(library, tmp_path):
    return shutil.copytree(library, tmp_path / "copy", ignore=shutil.ignore_patterns(".git"))


def write_recipe(project, clause):
    project.write("recipe/count.pyx", COUNT.format(clause=clause))
    project.write("recipe/main.c", '#include <stdio.h>\nint main(void) { return puts("from C") < 0; }\n')


def test_a_recipe_compiles_cython_and_c_of_its_own(project, nonce):
    write_recipe(project, "noexcept")
    project.write("recipe/nonce", nonce)
    project.declare(COMPILING)
    result = project.build("compiled")
    assert (result / "module.txt").read_text() == f"42 {CYTHON}\n"
    assert (result / "program.txt").read_text() == "from C\n"
    assert len(list(result.glob("count.*.so"))) == 1
    assert project.run("nix-store", "--query", "--references", result).stdout == ""


def test_the_guard_fails_a_recipe(project):
    write_recipe(project, "")
    project.declare(COMPILING)
    assert "count.pyx:7: value = twice(value)" in project.flakemill("build", "compiled", ok=False).stderr


def test_the_shell_has_the_steps_python(project):
    project.declare("")
    script = (
        "import Cython, datasets, flakemill, numpy, pytest, sys;"
        "print(Cython.__version__, flakemill.HAS_C_BACKEND, flakemill.__file__, sys.executable)"
    )
    project.write("try.py", script)
    # `nix develop` looks for its interactive bash in nixpkgs, so it is given a local flake without one.
    project.write("empty/flake.nix", "{ outputs = _: { }; }")
    empty = f"path:{project.folder}/empty"
    local = ["--override-input", "flakemill/nixpkgs", empty, "--override-flake", "nixpkgs", empty]
    shown = project.nix("develop", *local, "--command", "bash", "-c", "python try.py && echo $CC").stdout
    version, compiled, *locations = shown.split()
    assert (version, compiled) == (CYTHON, "True")
    assert [location[:11] for location in locations] == ["/nix/store/"] * 3


def test_a_cython_version_that_the_locks_do_not_follow_is_refused(copy):
    project = copy / "pyproject.toml"
    project.write_text(project.read_text().replace(f"Cython=={CYTHON}", "Cython==3.0.0"))
    assert "./mill relock" in evaluate(copy, "core").stderr


def test_a_store_without_the_toolchain_says_how_to_get_it(project, tmp_path):
    project.declare(COMPILING)
    write_recipe(project, "noexcept")
    done = project.nix("build", "--store", tmp_path / "store", ".#datasets.compiled", ok=False)
    assert "Run `flakemill setup`" in done.stderr


def test_the_nixpkgs_provider_builds_on_a_stand_in(project, copy):
    for folder in ("curation", "tokenizers"):
        for source in (copy / "core/flakemill" / folder).rglob("*.pyx"):
            source.unlink()  # most of the time to compile, and this step uses neither
    write_recipe(project, "noexcept")
    outputs = f"""
      (import {copy}/prepare {{
        nixpkgs = import {CHECKOUT}/tests/support/nixpkgs_stand_in.nix {{ library = {copy}; }};
      }} {{
        toolchain = "nixpkgs";
        pythonPackages = [ "Pandas>=2" ];
        packages = [ "jq" ];
        {COMPILING}
      }}).legacyPackages.x86_64-linux
    """
    project.nix("eval", "--impure", "--expr", f"{outputs}._flakemill.environment.cli.drvPath")
    project.nix("build", "--impure", "--expr", f"{outputs}.datasets.compiled")
    result = project.folder / "result"
    assert (result / "module.txt").read_text() == f"42 {CYTHON}\n"
    recorded = json.dumps(manifest_of(result)["toolchain"])
    assert '"nixpkgs"' in recorded
    assert f'"cython": "{CYTHON}"' in recorded
    assert "gcc 0-stand-in" in recorded
    assert '"pandas"' in recorded
    assert '"jq"' in recorded

"""`pythonPackages` and `flakemill lock`, on a folder of tiny wheels in place of an index."""

import json
import shutil

import pytest

from flakemill.errors import FormatError
from flakemill.host.toolchain import package_cache, project_lock
from support.packages import make_source, make_wheel, only_index
from support.project import CHECKOUT, git, manifest_of

LOCK = "flakemill.lock.json"
BASE = json.loads((CHECKOUT / "prepare/toolchains/locked.json").read_text())
NUMPY = package_cache.versions(BASE["wheels"])["numpy"]


@pytest.fixture
def index(project, tmp_path, nonce):
    folder = tmp_path / "index"
    needs = [
        "numpy",
        f"fm-inner; python_version == '{BASE['python']}'",
        f"fm-absent; python_version != '{BASE['python']}'",
        "fm-plugin; extra == 'more'",
    ]
    make_wheel(folder, "fm-outer", requires=needs, code=f"# {nonce}")
    for name, version in [
        ("fm-inner", "1.0"),
        ("fm-other", "1.0"),
        ("fm-other", "2.0"),
        ("fm-plugin", "1.0"),
    ]:
        make_wheel(folder, name, version)
    for version in (NUMPY, "1.0", "99.0"):
        make_wheel(folder, "numpy", version)
    project.env = only_index(folder) | {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    return folder


def declare(project, shared="", own=""):
    project.declare(f"""
      pythonPackages = [ {shared} ];
      datasets.plain.prepare = {{ commands = "touch a"; drop = [ "a" ]; }};
      datasets.extra.prepare = {{
        pythonPackages = [ {own} ];
        commands = "fm-outer > a; fm-other >> a; python -c 'import numpy; print(numpy.__version__)' >> a";
        drop = [ "a" ];
      }};
    """)


def lock(project, *arguments):
    return json.loads(project.flakemill("lock", "--json", *arguments).stdout)


def test_a_step_gets_what_was_locked_for_the_toolchains_python(project, index):
    declare(project, shared='"FM_Outer[more]"', own='"fm-other >=1, <2"')
    missing = project.nix("build", ".#datasets.extra", ok=False).stderr
    assert "datasets.extra" in missing
    assert "Run `flakemill lock`" in missing

    versions = lock(project)["datasets.extra"]
    assert versions == {"fm-inner": "1.0", "fm-other": "1.0", "fm-outer": "1.0", "fm-plugin": "1.0"}
    assert "/" not in (project.folder / LOCK).read_text()
    assert "Run `flakemill setup`" in project.nix("build", ".#datasets.extra", ok=False).stderr

    project.flakemill("setup")
    result = project.nix_build("datasets.extra")
    assert (result / "a").read_text() == f"fm-outer 1.0\nfm-other 1.0\n{NUMPY}\n"
    assert manifest_of(result)["toolchain"]["versions"]["fm-inner"] == "1.0"


def test_adding_a_package_to_one_step_moves_nothing_else(project, index):
    declare(project, shared='"fm-outer"')
    lock(project)
    before = project.path_of("datasets.plain")
    make_wheel(index, "fm-inner", "2.0")

    declare(project, shared='"fm-outer"', own='"fm-other"')
    assert "the lock is stale" in project.flakemill("build", "extra", ok=False).stderr
    assert "stale for datasets.extra." in project.flakemill("lock", "--check", ok=False).stderr
    assert lock(project)["datasets.extra"]["fm-inner"] == "1.0"
    assert project.path_of("datasets.plain") == before
    assert "fm-other 2.0" in (project.build("extra") / "a").read_text()

    assert lock(project, "--upgrade")["datasets.plain"]["fm-inner"] == "2.0"


def test_the_toolchains_package_gives_way_before_another_goes_back_years(project, index):
    for wheel in BASE["wheels"]:
        make_wheel(index, wheel["name"], wheel["version"])
    make_wheel(index, "numpy", "1.26.4", code="__version__ = VERSION")
    make_wheel(index, "fm-model", "1.0")
    make_wheel(index, "fm-model", "4.57", requires=["numpy<2"])
    make_wheel(index, "fm-user", requires=["fm-model"])
    for name in ("fm-model", "fm-user"):
        declare(project, own=f'"{name}"')
        (project.folder / LOCK).unlink(missing_ok=True)
        done = project.flakemill("lock", "--json")
        assert {"fm-model": "4.57", "numpy": "1.26.4"}.items() <= json.loads(done.stdout)[
            "datasets.extra"
        ].items()
        assert f"numpy 1.26.4 takes the place of the toolchain's {NUMPY}" in done.stderr
    shown = "python -c 'import numpy; print(numpy.__version__)' > a"
    project.declare(
        f'datasets.d.prepare = {{ pythonPackages = [ "fm-user" ]; commands = "{shown}"; drop = [ "a" ]; }};'
    )
    result = project.build("d")
    assert (result / "a").read_text() == "1.26.4\n"
    assert manifest_of(result)["toolchain"]["versions"]["numpy"] == "1.26.4"


@pytest.mark.parametrize(("needs", "beside"), [("numpy<1.2", ""), ("fm-other<2", '"fm-other>=2"')])
def test_a_conflict_that_only_an_old_release_escapes_is_reported(project, index, needs, beside):
    make_wheel(index, "fm-model", "1.0")
    make_wheel(index, "fm-model", "4.57", requires=[needs])
    declare(project, own=f'"fm-model" {beside}')
    assert "cannot be resolved" in project.flakemill("lock", ok=False).stderr
    declare(project, own=f'"fm-model<2" {beside}')
    assert lock(project)["datasets.extra"]["fm-model"] == "1.0"


def test_going_back_a_little_keeps_the_toolchain_whole(project, index):
    make_wheel(index, "fm-model", "4.56")
    make_wheel(index, "fm-model", "4.57", requires=["numpy>=99"])
    declare(project, own='"fm-model"')
    assert lock(project)["datasets.extra"] == {"fm-model": "4.56"}


def test_the_wheel_is_the_one_that_pip_would_take_of_all_indexes(project, index, tmp_path):
    offered = {
        "extra/fm-sound": ["any", "manylinux2014_x86_64"],
        "extra/fm-zeta": ["any"],
        "main/fm-sound": ["manylinux_2_28_x86_64", "manylinux_2_99_x86_64"],
    }
    for page, platforms in offered.items():
        name = page.partition("/")[2]
        wheels = [make_wheel(tmp_path / page, name, tag=f"py2.py3-none-{each}").name for each in platforms]
        (tmp_path / page / "index.html").write_text("".join(f'<a href="{it}">{it}</a>' for it in wheels))
    project.env |= {
        "PIP_NO_INDEX": "0",
        "PIP_INDEX_URL": (tmp_path / "main").as_uri(),
        "PIP_EXTRA_INDEX_URL": (tmp_path / "extra").as_uri(),
    }
    declare(project, own='"fm-sound" "fm-zeta"')
    lock(project)
    [entry] = project_lock.read(project.folder / LOCK).environments
    assert entry.packages[0]["file"] == "fm_sound-1.0-py2.py3-none-manylinux_2_28_x86_64.whl"


SETUP = """
import os, fm_other, setuptools
assert os.environ["NIX_BUILD_TOP"] == "/build" and os.system("cp answer.in answer.c") == 0
open("fm_source.py", "w").write(f"BUILT_WITH = {fm_other.VERSION!r}")
setuptools.setup(
    name="fm-source", version="1.0", py_modules=["fm_source"],
    ext_modules=[setuptools.Extension("answer", ["answer.c"])]
)
"""
USE_SOURCE = (
    "import ctypes, importlib.util as u, fm_source as s, fm_other as o;"
    "print(ctypes.CDLL(u.find_spec('answer').origin).answer(), s.BUILT_WITH, o.VERSION)"
)


def test_a_package_without_a_wheel_is_built_in_the_sandbox(project, index, tmp_path, nonce):
    make_wheel(index, "setuptools", package_cache.versions(BASE["wheels"])["setuptools"])
    files = {"setup.py": SETUP, "pyproject.toml": "build-system.requires = ['setuptools', 'fm-other<2']"}
    project.write("s/use.py", USE_SOURCE)
    project.declare("""datasets.d.prepare = {
      pythonPackages = [ "fm-source" "fm-other" ];
      directoryPath = ./s; commands = "python use.py > a"; drop = [ "a" ];
    };""")
    make_source(index, "fm-source", files | {"answer.in": f"int answer(void) {{ return 42; }} // {nonce}"})
    assert "fm-source 1.0 has no wheel that fits" in project.flakemill("lock").stderr
    shutil.rmtree(tmp_path / "cache/flakemill/downloads")  # as on another machine
    assert (project.build("d") / "a").read_text() == "42 1.0 2.0\n"

    make_source(index, "fm-source", files | {"answer.in": "#include <absent.h>"})
    lock(project, "--upgrade")
    said = project.flakemill("build", "d", ok=False).stderr
    assert "fm_source-1.0.tar.gz has no wheel for the toolchain" in said
    assert "absent.h: No such file" in said


def test_a_step_can_ask_for_pytorchs_cpu_build(project, index):
    make_wheel(index, "nvidia-cublas")
    make_wheel(index, "fm-embedder", requires=["torch>=2"])
    for version in ("2.1.0", "2.2.0", "2.9.0"):
        make_wheel(index, "torch", version, requires=["nvidia-cublas"])
    for version in ("2.1.0+cpu", "2.2.0+cpu"):
        make_wheel(index, "torch", version)
    declare(project, own='"fm-embedder"')
    assert 'add "torch[cpu]"' in project.flakemill("lock").stderr
    project.declare("""datasets.d.prepare = {
      pythonPackages = [ "fm-embedder" "torch[cpu]" ]; commands = "torch > a"; drop = [ "a" ];
    };""")
    assert lock(project)["datasets.d"] == {"fm-embedder": "1.0", "torch": "2.2.0+cpu"}
    assert (project.build("d") / "a").read_text() == "torch 2.2.0+cpu\n"


@pytest.mark.current_nix
def test_a_lock_made_for_another_toolchain_is_stale(project, index):
    declare(project, own='"fm-outer"')
    lock(project)
    good = (project.folder / LOCK).read_text()
    project.write(LOCK, good.replace(NUMPY, "1.0"))
    assert "for another toolchain" in project.nix("build", ".#datasets.extra", ok=False).stderr
    lock(project)
    assert (project.folder / LOCK).read_text() == good


@pytest.mark.parametrize(
    ("requirement", "message"),
    [
        ("numpy<1.2", "the toolchain's own packages keep their versions"),
        ("torch[cpu]", "add the one from its installation page to PIP_EXTRA_INDEX_URL"),
        ("fm-other @ file:///somewhere", "URLs and environment markers are not supported"),
    ],
)
def test_what_cannot_be_locked_is_explained_and_nothing_is_written(project, index, requirement, message):
    declare(project, own=f'"{requirement}"')
    said = project.flakemill("lock", ok=False).stderr
    assert "datasets.extra" in said
    assert message in said
    assert not (project.folder / LOCK).exists()


def test_a_lock_of_the_first_format_still_opens(project, tmp_path):
    fixture = shutil.copy(CHECKOUT / "tests/fixtures/flakemill-lock-v1.json", project.folder / LOCK)
    git(project.folder, "add", LOCK)
    declare(project, own='"fm-other"')
    assert project.path_of("datasets.extra") != project.path_of("datasets.plain")
    project.flakemill("lock", "--check")
    for text, message in [("<<<<<<< HEAD", "damaged"), ('{"format": 2}', "Upgrade flakemill")]:
        fixture.write_text(text)
        with pytest.raises(FormatError, match=message):
            project_lock.read(fixture)


def test_nixpkgs_gives_packages_by_name_and_checks_constraints(project):
    fitting = ["Some_Lib", "some.lib==1.10", "some-lib>1.9,<2", "some-lib~=1.2", "some-lib==1.*,!=1.9.*"]
    refused = ["some-lib<1.10", "some-lib~=1.9.0", "some-lib!=1.10", "other", "some-lib[no]", "some-lib=1"]
    expression = f"""
      let
        plugin = {{ pname = "plugin"; version = "1"; }};
        available.some-lib = {{ version = "1.10.0"; optional-dependencies.Much_more = [ plugin ]; }};
        available.torch.version = "2";
        names = requirement: builtins.attrNames (import {CHECKOUT}/prepare/toolchains/from-nixpkgs.nix {{
          inherit available;
          owner = "step";
          option = "pythonPackages";
          requirements = import {CHECKOUT}/prepare/toolchains/requirements.nix
            "step" "pythonPackages" [ requirement ];
        }});
      in map (requirement: (builtins.tryEval (names requirement)).value)
        (builtins.fromJSON ''{json.dumps([*fitting, "some-lib[much-More]", "torch[cpu]", *refused])}'')
    """
    found = json.loads(project.nix("eval", "--impure", "--json", "--expr", expression).stdout)
    assert found == [["some-lib"]] * len(fitting) + [["plugin", "some-lib"], ["torch"]] + [False] * len(
        refused
    )

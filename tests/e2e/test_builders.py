"""Other machines and GPUs: a real sshd in front of a second store, and stand-in device files."""

import json
import os
import sys
from types import SimpleNamespace

import pytest

from flakemill.host.builds.gpu import builder_features
from support import machines
from support.machines import executable, files_of, holds, run, with_settings
from support.project import CHECKOUT

HOOK = CHECKOUT / "core/flakemill/host/builds/gpu_hook.sh"

LOOK = """
import ctypes, glob, json, os
try:
    driver = ctypes.CDLL("libcuda.so.1").cuInit(0)
except OSError:
    driver = None
json.dump({
    "devices": {path: open(path, "rb").read(2).hex() for path in glob.glob("/dev/nvidia*")},
    "driver": driver,
    "mounted": sorted(glob.glob("/run/*/*/*")),
    "hidden": os.environ.get("CUDA_VISIBLE_DEVICES") == "",
    "theirs": os.path.exists("/theirs"),
}, open("seen.json", "w"))
"""
A_GPU = {
    "devices": {"/dev/nvidia0": "0000", "/dev/nvidiactl": "0000", "/dev/nvidia-uvm": "0000"},
    "driver": 7,
    "mounted": ["/run/opengl-driver/lib/libcuda.so.1", "/run/opengl-driver/lib/libcuda.so.580.1"],
    "hidden": False,
    "theirs": False,
}
NO_GPU = {"devices": {}, "driver": None, "mounted": [], "hidden": True, "theirs": False}


def print_hook(env):
    return run(sys.executable, "-m", "flakemill", "doctor", "--gpu-hook", env=os.environ | env)


@pytest.fixture(scope="module")
def gpu(tmp_path_factory):
    return {"FLAKEMILL_GPU_ROOT": str(machines.stand_in_gpu(tmp_path_factory.mktemp("it's a=driver")))}


@pytest.fixture(autouse=True)
def no_real_gpu(monkeypatch, tmp_path):
    monkeypatch.setenv("FLAKEMILL_GPU_ROOT", str(tmp_path))


@pytest.fixture(scope="module")
def remote(tmp_path_factory, library, gpu):
    """A builder with a GPU, set up as the manual says."""
    folder = tmp_path_factory.mktemp("remote")
    store = machines.new_store(folder / "store", machines.toolchain_paths(library))
    hook = executable(folder / "hook", print_hook(gpu))
    settings = f"store = {store}\nsandbox = true\nsubstituters =\nbuild-users-group =\n"
    with machines.ssh_server(
        folder, f"{settings}pre-build-hook = {hook}\nextra-system-features = cuda\n"
    ) as env:
        yield SimpleNamespace(store=store, env=env, address="ssh://127.0.0.1 x86_64-linux - 2 1")


def declare_lookers(project, nonce, **steps):
    """Steps that write down what they see of a GPU. `steps` has the further options of each."""
    project.write("scripts/look.py", LOOK)
    project.declare(
        "".join(
            f"""datasets.{name}.prepare = {{
              directoryPath = ./scripts; commands = "python look.py # {nonce}"; drop = [ "seen.json" ];
              {options}
            }};"""
            for name, options in steps.items()
        )
    )


def seen(project, name):
    return json.loads((project.folder / f"result-{name}/seen.json").read_text())


@pytest.mark.current_nix
def test_shards_build_over_ssh_to_the_bytes_of_a_local_build(project, remote, nonce):
    for name in "abc":
        project.write(f"data/{name}.txt", f"{name} is one line\nand {nonce} another\n")
    project.declare("""datasets.upper = {
      src = ./data;
      prepare.shards = "files";
      prepare.commands = "cat $dataset/* | tr a-z A-Z > upper.txt";
      prepare.drop = [ "upper.txt" ];
    };""")
    done = project.flakemill(
        "build", "upper", "--no-link", "--builders", remote.address, "--max-jobs", "0", env=remote.env
    )
    result = project.path_of("datasets.upper")
    shards = sorted({path.resolve().parent for path in result.rglob("upper.txt")})
    assert len(shards) == 3
    assert all(holds(remote.store, shard) for shard in shards)
    assert "ssh://127.0.0.1" in done.stderr
    # A second build of each, on this machine, which Nix fails unless every byte is the same.
    derivations = run("nix-store", "--query", "--deriver", *shards, result).split()
    again = project.run("nix-store", "--realise", "--check", "--builders", "", *derivations)
    assert again.stderr.count("checking outputs of") == 4
    assert f"A IS ONE LINE\nAND {nonce.upper()} ANOTHER\n".encode() in files_of(result).values()


def test_only_the_gpu_step_goes_to_a_builder_that_insists_on_the_feature(project, remote, nonce):
    declare_lookers(project, nonce, plain="", named='GPU = "cuda"; copyDatasets = [ "plain" ];')
    done = project.flakemill(
        "build", "plain", "named", "--builders", f"{remote.address} cuda cuda", env=remote.env
    )
    assert (seen(project, "plain"), seen(project, "named")) == (NO_GPU, A_GPU)
    assert [line for line in done.stderr.splitlines() if "ssh://" in line and "building" in line] == [
        "building datasets.named on ssh://127.0.0.1"
    ]
    # What is built needs no builder, not even as the input of a step that is not.
    declare_lookers(
        project,
        nonce,
        plain="",
        named='GPU = "cuda"; copyDatasets = [ "plain" ];',
        last='copyDatasets = [ "named" ];',
    )
    project.build("last")


def test_a_builder_shows_its_gpu_to_any_and_to_no_other_step(project, remote, nonce):
    declare_lookers(project, nonce, plain='GPU = "CPU";', wish='GPU = "any";')
    project.flakemill(
        "build", "plain", "wish", "--builders", remote.address, "--max-jobs", "0", env=remote.env
    )
    assert (seen(project, "plain"), seen(project, "wish")) == (NO_GPU, A_GPU)
    assert all(
        holds(remote.store, (project.folder / f"result-{name}").resolve()) for name in ("plain", "wish")
    )


@pytest.mark.current_nix
def test_build_passes_the_hook_and_keeps_the_users_own(project, gpu, nonce, tmp_path):
    theirs = executable(
        tmp_path / "it's-theirs", "#!/bin/sh\necho extra-sandbox-paths; echo /theirs=/dev/null\n"
    )
    declare_lookers(project, nonce, plain="", wish='GPU = "any";', named='GPU = "cuda";')
    env = gpu | with_settings(f"pre-build-hook = {theirs}", "extra-system-features = cuda")
    done = project.flakemill("build", "plain", "wish", "named", env=env)
    assert seen(project, "plain") == NO_GPU | {"theirs": True}
    assert seen(project, "wish") == seen(project, "named") == A_GPU | {"theirs": True}
    assert 'datasets.wish: GPU = "any", and this builder offers /dev/nvidia0' in done.stderr


@pytest.mark.current_nix
def test_without_a_gpu_any_falls_back_and_a_name_says_how_to_add_a_builder(project, nonce):
    declare_lookers(project, nonce, wish='GPU = "any";', named='GPU = "cuda"; copyDatasets = [ "wish" ];')
    env = with_settings("system-features =", "builders =")
    refused = project.flakemill("build", "named", ok=False, env=env).stderr
    for part in (
        "datasets.named.prepare.GPU",
        "extra-system-features = cuda",
        "--builders",
        "nix-required-mounts",
        "nvidia-gpu",
    ):
        assert part in refused
    assert "building" not in refused
    assert "cuda" in project.nix("build", ".#datasets.named", ok=False, env=env).stderr

    result = project.build("wish", env=env)
    assert json.loads((result / "seen.json").read_text()) == NO_GPU


def test_printing_the_hook_again_does_not_make_it_run_itself(tmp_path, gpu):
    theirs = executable(tmp_path / "theirs", "#!/bin/sh\n")
    first = print_hook(gpu | with_settings(f"pre-build-hook = {theirs}"))
    ours = executable(tmp_path / "ours", first)
    assert f"previous={theirs}\n" in first
    assert print_hook(gpu | with_settings(f"pre-build-hook = {ours}")) == first


@pytest.mark.parametrize(
    ("name", "marked"), [("gpu+any-a", True), ("gpu-any-a", False), ("a-gpu+any-a", False)]
)
def test_the_hook_shows_an_amd_gpu_by_the_start_of_the_name(tmp_path, name, marked):
    (tmp_path / "dev/dri").mkdir(parents=True)
    (tmp_path / "dev/kfd").touch()
    hook = executable(tmp_path / "hook", HOOK.read_text().replace("root=''", f"root={tmp_path}"))
    shown = ["extra-sandbox-paths", f"/dev/kfd={tmp_path}/dev/kfd", f"/dev/dri={tmp_path}/dev/dri"]
    assert run(hook, f"/nix/store/{'0' * 32}-{name}.drv").splitlines() == (shown if marked else [])


def test_features_are_read_from_each_form_of_builders(tmp_path):
    (tmp_path / "machines").write_text("# ssh://a - - 1 1 gone\nssh://b - - 1 1 cuda,big # old\n\nssh://c\n")
    builders = f"@{tmp_path}/machines; @{tmp_path}/absent ;ssh://d x86_64-linux key 1 1 - rocm"
    assert builder_features(builders) == {"cuda", "big", "rocm"}

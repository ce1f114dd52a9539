"""What a step learns about GPUs. The pre-build hook (host/builds/gpu_hook.sh) decides what it can reach."""

import runpy
from importlib.util import find_spec
from pathlib import Path

from flakemill.builder import log

# Where the hook mounts NVIDIA's driver. NixOS keeps it there too, so nixpkgs' packages look there.
DRIVER = "run/opengl-driver/lib"
# Outside the sandbox, these are all that keeps a step from a device.
_NONE_VISIBLE = {"CUDA_VISIBLE_DEVICES": "", "ROCR_VISIBLE_DEVICES": ""}


def devices(root: Path = Path("/")) -> list[str]:
    """The device files of the NVIDIA and AMD GPUs below `root`."""
    nvidia = sorted(root.glob("dev/nvidia[0-9]*")) if (root / "dev/nvidiactl").exists() else []
    return [f"/{path.relative_to(root)}" for path in (*nvidia, *root.glob("dev/kfd"))]


def _torch_is_for_cpu() -> bool:
    """As nixpkgs' is. Importing PyTorch to ask would take seconds."""
    spec = find_spec("torch")
    if not (spec and spec.origin and (file := Path(spec.origin).with_name("version.py")).is_file()):
        return False
    built_with = runpy.run_path(str(file))
    return not (built_with.get("cuda") or built_with.get("hip"))


def variables(gpu: str | None, owner: str, root: Path = Path("/")) -> dict[str, str]:
    """The environment for a step with this value of `GPU`. Logs what the step builds on."""
    if gpu is None:
        return dict(_NONE_VISIBLE)
    found = devices(root)
    if not found and gpu == "any":
        log.say(f'{owner}: GPU = "any" and this builder offers none, so it builds on the CPU.')
        return dict(_NONE_VISIBLE)
    if not found:
        # The feature is the builder's promise, and may stand for a device that we do not know.
        log.say(
            f'warning: {owner}: this builder has the feature "{gpu}", but shows the step no NVIDIA or AMD '
            "GPU. It may lack the pre-build hook: run `flakemill doctor` there."
        )
        return {}
    log.say(f'{owner}: GPU = "{gpu}", and this builder offers {", ".join(found)}.')
    if _torch_is_for_cpu():
        log.say(
            f"warning: {owner}: this step's PyTorch is a CPU build, and cannot use that GPU. "
            'Ask for "torch" in `pythonPackages`, with toolchain = "locked".'
        )
    if not (root / DRIVER).is_dir():
        return {}
    # Triton would otherwise ask ldconfig, which the sandbox lacks.
    return dict.fromkeys(("LD_LIBRARY_PATH", "TRITON_LIBCUDA_PATH"), str(root / DRIVER))

"""Which releases a list of `pythonPackages` gets beside the toolchain's own packages.

Left alone, a resolver settles a conflict with whatever release is old enough not to declare it.
"""

import re
from collections.abc import Iterable, Sequence

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from flakemill.errors import FetchError
from flakemill.host.toolchain import package_cache, resolver
from flakemill.host.toolchain.locked import Downloads
from flakemill.host.toolchain.package_cache import Package

MINOR_RELEASES_BACK = 3
_WITH_CPU_BUILDS = ("torch", "torchaudio", "torchvision")


def _not_far_below(wheels: Iterable[Package], own: set[str]) -> list[str]:
    """Constraints that allow going back a few minor releases, or a year where versions are dates."""
    bounds = []
    for wheel in wheels:
        version = Version(wheel["version"])
        is_date = version.major >= 2000
        oldest = (
            (version.major - 1, version.minor)
            if is_date
            else (version.major, max(0, version.minor - MINOR_RELEASES_BACK))
        )
        if wheel["name"] not in own and not version.is_prerelease and not version.epoch:
            bounds.append("{}>={}.{}".format(wheel["name"], *oldest))
    return bounds


def _with_cpu_build(text: str, toolchain: Downloads, known: Sequence[str]) -> str:
    """`torch[cpu]` as a pin. Such a build is a version of its own, and the newest release may have none."""
    wanted = Requirement(text)
    name = canonicalize_name(wanted.name)
    if name not in _WITH_CPU_BUILDS or "cpu" not in map(str.lower, wanted.extras):
        return text
    target = package_cache.pip_target(*resolver.target_of(toolchain["conda"]))
    listed = package_cache.pip("index", "versions", name, *target).stdout
    listed = listed.partition("INSTALLED:")[0]  # what this Python has need not be on offer
    fitting = list(wanted.specifier.filter(re.findall(r"[\w.]+\+cpu\b", listed)))
    if not fitting:
        raise FetchError(
            f"None of pip's indexes has a CPU build of {name}{wanted.specifier}. PyTorch publishes those "
            "on an index of its own: add the one from its installation page to PIP_EXTRA_INDEX_URL."
        )
    version = max(fitting, key=lambda version: (f"{name}=={version}" in known, Version(version)))
    return f"{name}[{','.join(sorted(it for it in wanted.extras if it.lower() != 'cpu'))}]=={version}"


def choose(requirements: Sequence[str], toolchain: Downloads, known: Sequence[str]) -> list[Package]:
    """The wheels for `requirements`, with those that the toolchain has. Pins in `known` hold if they fit."""
    conda, own = toolchain["conda"], {wheel["name"] for wheel in toolchain["wheels"]}
    own_pins = resolver.pins(toolchain["wheels"])
    wanted = [_with_cpu_build(text, toolchain, known) for text in requirements]
    each_alone = resolver.toolchain_wheels(wanted, conda, "--no-deps", prefer=known)
    together = resolver.toolchain_wheels(wanted, conda, prefer=known, insist=_not_far_below(each_alone, own))
    bounds = _not_far_below([*each_alone, *together], own)
    try:
        return resolver.toolchain_wheels(wanted, conda, prefer=known, insist=bounds + own_pins)
    except FetchError:
        if "requirements" not in toolchain:  # the flake pins a flakemill whose packages cannot give way
            raise
    preferred = {pin.partition("==")[0]: pin for pin in (*own_pins, *known)}
    return resolver.toolchain_wheels(
        wanted + toolchain["requirements"], conda, prefer=preferred.values(), insist=bounds
    )

"""Which releases a list of `pythonPackages` gets beside the toolchain's own packages.

Left alone, a resolver settles a conflict with whatever release is old enough not to declare it.
"""

import re
from collections.abc import Iterable, Sequence

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from flakemill.errors import FetchError
from flakemill.host.toolchain import package_cache, resolver, source_archives
from flakemill.host.toolchain.locked import Downloads
from flakemill.host.toolchain.package_cache import Package

MINOR_RELEASES_BACK = 3
_WITH_CPU_BUILDS = ("torch", "torchaudio", "torchvision")


def _not_far_below(pinned: Iterable[str], own: set[str]) -> list[str]:
    """Constraints that allow going back a few minor releases, or a year where versions are dates."""
    bounds = []
    for name, _, number in (pin.partition("==") for pin in pinned):
        version = Version(number)
        is_date = version.major >= 2000
        oldest = (
            (version.major - 1, version.minor)
            if is_date
            else (version.major, max(0, version.minor - MINOR_RELEASES_BACK))
        )
        if name not in own and not version.is_prerelease and not version.epoch:
            bounds.append("{}>={}.{}".format(name, *oldest))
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


def _pins(requirements: Sequence[str], toolchain: Downloads, known: Sequence[str]) -> list[str]:
    own, own_pins = {wheel["name"] for wheel in toolchain["wheels"]}, resolver.pins(toolchain["wheels"])
    wanted = [_with_cpu_build(text, toolchain, known) for text in requirements]
    target = resolver.target_options(toolchain["conda"])
    if toolchain["format"] == 1:  # the flake pins a flakemill that builds nothing from source
        target.append(resolver.WHEELS_ONLY)
    each_alone = resolver.resolve(wanted, *target, "--no-deps", prefer=known)
    together = resolver.resolve(wanted, *target, prefer=known, insist=_not_far_below(each_alone, own))
    bounds = _not_far_below([*each_alone, *together], own)
    try:
        return resolver.resolve(wanted, *target, prefer=known, insist=bounds + own_pins)
    except FetchError:
        preferred = _latest([*own_pins, *known])
        return resolver.resolve(wanted + toolchain["requirements"], *target, prefer=preferred, insist=bounds)


def _latest(pinned: Iterable[str]) -> list[str]:
    """Of several pins for one package, the last."""
    return list({pin.partition("==")[0]: pin for pin in pinned}.values())


def choose(requirements: Sequence[str], toolchain: Downloads, known: Sequence[str]) -> list[Package]:
    """The files for `requirements`, with those that the toolchain has. Pins in `known` hold if they fit."""
    try:
        packages = resolver.best_files(_pins(requirements, toolchain, known), toolchain["conda"])
    except FetchError as error:
        raise FetchError(
            f"{error}\nEach package must suit Python {toolchain['python']} on x86-64 Linux, and the "
            "toolchain's own packages keep their versions unless flakemill works with others. No package "
            f"goes back more than {MINOR_RELEASES_BACK} minor releases to settle a conflict: if you want "
            'an older one, ask for it, as in "name<2". To use a mirror, set PIP_INDEX_URL.'
        ) from error
    sources = [package for package in packages if not package["file"].endswith(".whl")]
    # A source is built beside the step's wheels, so it needs only those that differ from them.
    present = _latest(resolver.pins(it for it in (*toolchain["wheels"], *packages) if it not in sources))
    for source in sources:
        needed = source_archives.build_requirements(source, toolchain["python"])
        wheels = resolver.toolchain_wheels(needed, toolchain["conda"], prefer=present)
        source["buildWith"] = [wheel for wheel in wheels if resolver.pins([wheel])[0] not in present]
    return packages

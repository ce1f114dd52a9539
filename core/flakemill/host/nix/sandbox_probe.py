"""Finding out whether Nix's sandbox works, by trying it."""

import re
import sys
from contextlib import suppress
from functools import cache

from flakemill.host.nix import programs

# A build that needs no toolchain, and always fails, so that Nix never remembers it. How it fails is the
# answer: the sandbox hides /usr/bin/env, and outside it the program runs.
_PROBE = """derivation {
  name = "flakemill-sandbox-probe";
  system = builtins.currentSystem;
  builder = "/usr/bin/env";
  args = [ "/bin/sh" "-c" "exit 42" ];
  preferLocalBuild = true;
  allowSubstitutes = false;
}"""


def hides_the_machine() -> bool:
    """Raises NixError if Nix cannot set the sandbox up."""
    return _is_hidden("--sandbox", "--no-sandbox-fallback")


def _is_hidden(*flags: str) -> bool:
    try:
        programs.run("nix-build", *flags, "--builders", "", "--max-jobs", "1", "--expr", _PROBE)
    except programs.NixError as error:
        if re.search(r"""/usr/bin/env['"]?: No such file""", error.said):
            return True
        if "exit code 42" not in error.said:
            raise
    return False


@cache
def works() -> bool:
    """False only where builds run without the sandbox and no other way. Any other trouble is left to them."""
    if sys.platform != "linux":
        return programs.settings()["sandbox"] is True
    with suppress(programs.NixError):
        return hides_the_machine()
    with suppress(programs.NixError):
        return _is_hidden("--no-sandbox")
    return True


def flags() -> list[str]:
    """For a build. Debian's Nix comes with the sandbox off. A daemon heeds only a user whom it trusts."""
    return ["--option", "sandbox", "true" if works() else "false"]

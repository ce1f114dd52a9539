"""Finding out whether Nix's sandbox works, by trying it."""

import re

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
    probe = programs.run("nix-instantiate", "--expr", _PROBE).strip()
    flags = ["--sandbox", "--no-sandbox-fallback", "--builders", "", "--max-jobs", "1"]
    try:
        programs.run("nix-store", "--realise", *flags, probe)
    except programs.NixError as error:
        if re.search(r"""/usr/bin/env['"]?: No such file""", str(error)):
            return True
        if "exit code 42" not in str(error):
            raise
    return False

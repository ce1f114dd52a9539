"""What reaches a step from the flake: the numbers of a configuration, and shared modules."""

import hashlib
import json
import math
import random
import struct

import pytest

from support.project import manifest_of


def nix_float(value):
    digits, exponent = f"{abs(value):.17e}".split("e")
    return f"({digits}e{int(exponent)} * {math.copysign(1, value):.0f})"


@pytest.mark.current_nix
def test_numbers_arrive_exactly(project):
    bits = random.Random(0).randbytes(8 * 200)
    floats = [value for (value,) in struct.iter_unpack("d", bits) if 1e-300 < abs(value) < math.inf]
    floats += [1.0, -0.0, 0.1, 0.9999999, 1234567.5, 2.0**53, 2.0**63, 1.7976931348623157e308]
    project.declare(
        f"""trainings.t = {{
          commands = ""; drop = [ "config.json" ];
          configurations.a = {{
            deep.floats = [ {" ".join(map(nix_float, floats))} ];
            least = 1.0e-300 * 4.94e-24; one = 1; large = 9223372036854775807;
          }};
        }};"""
    )
    wanted = {"deep": {"floats": floats}, "large": 2**63 - 1, "least": 5e-324, "one": 1}
    result = project.build("t.a")
    # repr tells 1 from 1.0, and 0.0 from -0.0.
    assert repr(json.loads((result / "config.json").read_text())) == repr(wanted)
    assert repr(manifest_of(result)["configuration"]) == repr(wanted)
    shell = project.nix("develop", ".#trainings.t.a", "-c", "cat", "config.json")
    assert repr(json.loads(shell.stdout)) == repr(wanted)


def test_every_digit_counts_and_infinity_is_refused(project):
    entry = 'trainings.t = { commands = ""; drop = [ "." ]; configurations.a.rate = %s; };'
    paths = set()
    for rate in ("1", "1.0", "1.00000001"):
        project.declare(entry % rate)
        paths.add(project.path_of("trainings.t.a"))
    assert len(paths) == 3
    project.declare(entry % "1.0e308 * 10")
    assert "trainings.t.configurations.a: must be" in project.flakemill("build", "t", ok=False).stderr


def test_steps_share_a_module_through_python_path(project):
    module = "WORD = 'shared'\n"
    project.write("my lib/common/words.py", module)
    project.declare(
        """datasets.d.prepare = {
          pythonPath = [ (./. + "/my lib") ];
          commands = "python -c 'import flakemill, common.words as w; print(w.WORD)' > word";
          drop = [ "." ];
        };"""
    )
    result = project.build("d")
    assert (result / "word").read_text() == "shared\n"
    manifest = manifest_of(result)
    assert list(manifest["files"]) == ["word"]
    assert manifest["pythonPath"] == [{"common/words.py": hashlib.sha256(module.encode()).hexdigest()}]
    code = "import flakemill, common.words as w; print(w.WORD)"
    assert project.nix("develop", ".#datasets.d", "-c", "python", "-c", code).stdout == "shared\n"
    project.write("my lib/common/words.py", "WORD = 'other'\n")
    assert project.path_of("datasets.d") != result

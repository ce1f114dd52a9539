"""A step's commands fail whenever something in them failed and the script did not handle it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPTS = {
    "bad.py": "print('half')\nraise ValueError('a bad row')\n",
    "no.py": "raise SystemExit(1)\n",
    "killed.py": "import os\nos.kill(os.getpid(), 9)\n",
    "many.py": "for n in range(10**6):\n    print(n)\n",
    "feeds.py": "import os\nreader, writer = os.pipe()\nos.close(reader)\nos.write(writer, b'a row')\n",
    "thread.py": "import threading\nthreading.Thread(target=lambda: 1 / 0).start()\n",
    "parent.py": "import subprocess, sys\nassert subprocess.call([sys.executable, 'bad.py']) == 1\n",
    "careless.sh": "python bad.py > o\necho done\n",
    "jobs.sh": "cat absent &\nwait\necho done\n",
    "careful.sh": "rm absent\npython bad.py || echo handled\npython bad.py\nif [ $? = 1 ]; then echo; fi\n",
}
# In a process of its own, as it adopts orphans and collects every child.
RUN = """
import os, sys
from pathlib import Path
from flakemill.builder import commands, leftovers, log, lost_failures
leftovers.GRACE_SECONDS = lost_failures.GRACE_SECONDS = int(sys.argv[2])
log.run_main(lambda: commands.run(sys.argv[1], Path("work").absolute(), Path.cwd(), dict(os.environ), "d"))
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "work").mkdir()
    for name, text in SCRIPTS.items():
        (tmp_path / "work" / name).write_text(text)
    variables = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    return lambda commands, grace=20: subprocess.run(
        [sys.executable, "-c", RUN, commands, str(grace)],
        cwd=tmp_path,
        env=variables,
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize(
    ("commands", "culprit"),
    [
        ("python bad.py > a & true & wait", "python bad.py > a &"),
        ("cat absent & true & wait\necho done", "cat absent &"),
        ("for n in 1 2; do [ $n = 2 ] & done; wait", "[ $n = 2 ] &"),
        ("cat absent | cat & wait", "cat &"),
        ("cat absent | cat & true & sleep 0.2; wait", "cat &"),
        ("cat absent & wait && echo done\necho", "wait"),
        ("cat absent & a=$!; true & b=$!; wait $a $b", "cat absent"),
        ("cat absent & true & wait $!", "cat absent"),
        ("cat absent &", "cat absent"),
        ("cat absent &\nexit 0", "cat absent"),
        ("trap 'echo bye' EXIT\ncat absent &", "cat absent"),
        ("(cat absent & wait)", "( cat absent"),
        ("python killed.py & wait", "python killed.py &"),
        ("python bad.py && echo done\necho next || echo other", "python bad.py"),
        ("python bad.py 2>/dev/null >/dev/null && echo done\necho", "python bad.py"),
        ("python no.py > o && echo done\necho", "python no.py"),
        ("python killed.py && echo done\necho", "python killed.py"),
        ("python bad.py | grep half && echo done\necho", "grep half"),
        ("true &&\n  cp absent b && # a comment\n  echo done\n(echo next)", "cp absent b"),
        ("[ -f absent ] && echo\ncp absent b && echo done\necho", "cp absent b"),
        ("for s in bad.py /dev/null; do python $s && echo ok; done", "python $s"),
        ("f() { python bad.py; echo more; }\nf && echo done\necho", "python bad.py"),
        ("f() { cp absent b; }\nf && echo done\necho", "cp absent b"),
        ("(cd . && python bad.py) && echo done\necho", "python bad.py"),
        ("x=$(python bad.py) && echo done\necho", "x=$(python"),
        ("timeout 60 python bad.py && echo done\necho", "timeout 60"),
        ("sort <(python bad.py) > o", "python bad.py"),
        ("paste <(cat absent) <(echo b) > o && echo done", "cat absent"),
        ("sort <(python bad.py && echo end) > o", "python bad.py"),
        ("while read -r line; do echo $line; done < <(python bad.py)", "python bad.py"),
        ("sort <(python bad.py) > o || exit 1", "python bad.py"),
        ("echo $(cat absent) && echo done", "cat absent"),
        ('echo "$(python bad.py)" > o', "python bad.py"),
        ("export x=$(cat absent; echo more)", "cat absent"),
        ("bash careless.sh", "python bad.py > o"),
        ("bash -c 'python bad.py; echo done'", "python bad.py"),
        ("bash jobs.sh", "cat absent"),
        ("python thread.py", "thread.py"),
        ("python feeds.py > o & wait", "python feeds.py > o &"),
        ("python feeds.py | cat > o && echo done\necho", "cat > o"),
        ("python killed.py > /dev/null && echo done\necho", "python killed.py"),
    ],
)
def test_a_failure_that_nothing_handles_fails_the_step(run, commands, culprit):
    done = run(commands)
    assert done.returncode == 1, done.stderr
    last = done.stderr.splitlines()[-1]
    assert last.startswith("flakemill: error: d.commands: ")
    assert f"`{culprit}" in last


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
@pytest.mark.parametrize(
    ("commands", "grace", "said"),
    [
        (r"find . -name bad.py -exec python {} \;", 20, "under `find -exec` died"),
        ("echo a | tee >(cat > no/where) > o", 20, "failed with exit status 1"),
        ("(sh -c 'sleep 0.3; exit 3' &)", 20, "failed with exit status 3"),
        ("sleep 60 > /dev/null 2>&1 &", 1, "(sleep) was still running"),
    ],
)
def test_a_process_out_of_the_shells_sight_fails_the_step(run, commands, grace, said):
    done = run(commands, grace)
    assert done.returncode == 1
    assert said in done.stderr


@pytest.mark.parametrize(
    "commands",
    [
        "python bad.py || true",
        "python bad.py > o && echo done ||\n  { echo failed >&2; }",
        "python bad.py || python bad.py || (echo other | cat)",
        "if python bad.py; then echo a; fi\n[ -f absent ] && echo b\necho",
        "if ! python bad.py; then echo a; fi; ! python bad.py; ! true && echo\necho",
        "if python bad.py && true; then echo a; elif cp absent b && true; then echo b; else echo c; fi",
        "until python bad.py; do break; done; while cp absent b && true; do echo; done",
        "(cd . && python bad.py) || echo failed; { cp absent b && echo; } || echo failed",
        "f() { python bad.py; }\nf || echo failed\nif f; then echo; fi",
        "x=$(python bad.py) || x=other\nif y=$(cat absent); then echo; fi\necho $(cat absent || echo 0)",
        "set +e\npython bad.py\nx=$(cat absent)\nset -e",
        "python bad.py && status=0 || status=$?",
        "eval 'python bad.py || echo failed'",
        "python bad.py & wait $! || echo failed",
        "(python bad.py; echo) & wait $! || echo failed",
        "cat absent & wait || true",
        "cat absent & if ! wait -n; then echo failed; fi",
        "for n in 1 2 3; do true & done; wait -n; wait; wait",
        "true & true & sleep 0.2; wait -n; wait -n",
        "[[ $0 == */commands && $# == 0 ]]",
        "python no.py && echo yes\ngrep -q x no.txt 2>/dev/null >/dev/null && echo\n[[ -f x ]] && echo\necho",
        "[ -f absent ] && echo\nx=$(echo) && echo\nls absent &>/dev/null && echo\n((0)) && echo\necho",
        'echo "$(grep -c absent bad.py)"; cat <(grep absent bad.py)',
        "head -1 <(python many.py); head -1 <(yes)",
        "sleep 60 & kill $!",
        "sleep 60 & trap 'kill $!' EXIT; exit",
        "exec > >(cat); true & echo",
        "(sleep 0.2; echo late) &",
        "python parent.py",
        "bash careful.sh",
        "mkdir a && cd $_ && [[ $PWD == */a ]]; false || [ $? = 1 ]; exit 0",
    ],
)
def test_a_failure_that_the_script_handles_does_not(run, commands):
    done = run(commands)
    assert done.returncode == 0, done.stderr

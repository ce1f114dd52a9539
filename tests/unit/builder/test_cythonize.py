"""flakemill-cythonize: the pin, the GIL guard and what it compiles."""

import os
import subprocess
import sys

import pytest

from flakemill.builder import cythonize

FAULTY = """\
cdef struct Pair:
    int left
cdef void nothing() nogil:
    pass
cdef int look_up(int key) nogil:
    return -1
cdef char* find() nogil:
    return NULL
cdef Pair pair() nogil:
    return Pair(1)
cdef class Table:
    cdef void clear(self) nogil:
        pass
cdef void (*pointer)() nogil

def hot(Table table):
    with nogil:
        nothing()
        look_up(1)
        find()
        pair()
        table.clear()
        pointer()
"""

SOUND = """\
cdef extern from "factor.h":
    const int FACTOR
cdef int scaled(int value) noexcept nogil:
    return value * FACTOR
cdef int checked(int value) except -1 nogil:
    if value < 0:
        with gil:
            raise ValueError(value)
    return value

def scale(int value):
    with nogil:
        value = scaled(checked(value))
    return value
"""


def command(folder, *arguments, **variables):
    return subprocess.run(
        [sys.executable, cythonize.__file__, *arguments],
        cwd=folder,
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )


def write_sound(folder):
    folder.mkdir(exist_ok=True)
    (folder / "factor.h").write_text("#define FACTOR 3\n")
    (folder / "sound.pyx").write_text(SOUND)
    return folder / "sound.pyx"


def test_the_guard_names_every_call_that_takes_the_gil(tmp_path):
    """Pitfall 15. Cython itself gives no hint for the calls that return -1 or NULL."""
    (tmp_path / "slow.pyx").write_text(FAULTY)
    done = command(tmp_path, "slow.pyx")
    assert done.returncode == 1
    calls = ["nothing()", "look_up(1)", "find()", "pair()", "table.clear()", "pointer()"]
    for line, call in enumerate(calls, start=18):
        assert f"  slow.pyx:{line}: {call}\n" in done.stderr
    assert "noexcept nogil" in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["slow.pyx"]


def test_a_sound_module_runs_and_has_the_same_bytes_wherever_it_is_compiled(tmp_path):
    folders = [tmp_path / "one", tmp_path / "an 'other' földer"]
    done = command(tmp_path, *map(write_sound, folders), CFLAGS="-march=native -O0")
    assert done.returncode == 0, done.stderr
    first, second = (next(folder.glob("*.so")).read_bytes() for folder in folders)
    assert first == second
    assert b"/nix/store" not in first
    script = "import sound; print(sound.scale(14))"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=folders[1]) == b"42\n"


def test_the_flags_optimise_for_no_particular_processor(monkeypatch):
    monkeypatch.delenv("FLAKEMILL_SANITIZE", raising=False)
    assert "-O3" in cythonize.flags()
    assert not [flag for flag in cythonize.flags() if flag.startswith("-m")]


def test_another_cython_is_refused(tmp_path):
    done = command(tmp_path, write_sound(tmp_path), FLAKEMILL_CYTHON_VERSION="0.29.37")
    assert done.returncode == 1
    assert "pip install Cython==0.29.37" in done.stderr


@pytest.mark.parametrize(
    ("name", "variables", "message"),
    [
        ("absent.pyx", {}, "absent.pyx is not a .pyx file that exists"),
        ("two words.pyx", {}, "Python could not import"),
        ("broken.pyx", {}, "broken.pyx:1:"),
        ("sound.pyx", {"CC": "no-such-compiler"}, "no C compiler named no-such-compiler"),
    ],
)
def test_mistakes_get_a_message(tmp_path, name, variables, message):
    write_sound(tmp_path)
    (tmp_path / "two words.pyx").touch()
    (tmp_path / "broken.pyx").write_text("def (")
    done = command(tmp_path, name, **variables)
    assert done.returncode != 0
    assert message in done.stderr
    assert "Traceback" not in done.stderr


def test_the_cache_follows_content_and_not_time(tmp_path, monkeypatch):
    monkeypatch.setattr(cythonize, "compile_module", lambda *paths: paths[-1].touch())
    monkeypatch.delenv("FLAKEMILL_SANITIZE", raising=False)
    source = write_sound(tmp_path / "root")

    def compiles():
        before = set(tmp_path.glob("cache/*"))
        cythonize.compile_package(source.parent, tmp_path / "cache", tmp_path / "out")
        assert len(list(tmp_path.glob("out/sound.*.so"))) == 1
        return set(tmp_path.glob("cache/*")) != before

    assert compiles()
    source.touch()
    assert not compiles()
    for name in ("sound.pyx", "factor.h", "shared.pxd"):
        (source.parent / name).write_text("changed")
        os.utime(source.parent / name, (1, 1))
        assert compiles()
    monkeypatch.setenv("FLAKEMILL_SANITIZE", "1")
    assert compiles()


def test_a_sanitized_build_checks_bounds_whatever_the_file_says(tmp_path, monkeypatch):
    source = tmp_path / "reader.pyx"
    source.write_text(
        "# cython: boundscheck=False\ndef item(bytes data, int index):\n    return data[index]\n"
    )

    def lookup(sanitize):
        monkeypatch.setenv("FLAKEMILL_SANITIZE", sanitize)
        lines = cythonize.translate(source, tmp_path).splitlines()
        return next(line for line in lines if "GetItemInt" in line and "__pyx_v_index" in line)

    assert lookup("0") != lookup("1")
    assert "-fsanitize=address,undefined" in cythonize.flags()

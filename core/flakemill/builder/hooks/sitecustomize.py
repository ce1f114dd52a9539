"""Starts with every Python process of a step, and notes an exception that nothing caught.

Its exit status is 1, which is also how `test` and `grep` say no. builder/lost_failures.py reads the notes.
In `flakemill try`, it also starts the debugger.
"""

import os
import sys

TYPE_CHECKING = False  # `typing` would slow every start
if TYPE_CHECKING:
    from pdb import Pdb
    from threading import ExceptHookArgs
    from types import TracebackType


def _write(name: str, text: str) -> None:
    with open(f"{os.environ['FLAKEMILL_WATCH']}/{name}", "w") as note:  # noqa: PTH123
        note.write(text)


def _debugger() -> "Pdb":
    """On the user's terminal, even if the script reads a pipe or writes to a file."""
    from pdb import Pdb

    terminal = os.environ["FLAKEMILL_TERMINAL"]
    if not terminal or (os.isatty(0) and os.isatty(1)):
        return Pdb()
    return Pdb(stdin=open(terminal), stdout=open(terminal, "w"))  # noqa: PTH123


def _has_lost_its_reader() -> bool:
    """Of standard output. Any other broken pipe means that a program which the script fed has failed."""
    import select

    output = select.poll()
    output.register(1, 0)  # which leaves only errors to report
    return bool(output.poll(0))


def _in_main(kind: type[BaseException], error: BaseException, trace: "TracebackType | None") -> None:
    # A reader such as `head` has had enough, so end as other programs do.
    if kind is BrokenPipeError and _has_lost_its_reader():
        import signal

        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        signal.raise_signal(signal.SIGPIPE)
    _write(f"{os.getppid()}.raised", str(os.getpid()))
    parent = f"/proc/{os.getppid()}/comm"
    if os.path.exists(parent):  # noqa: PTH110
        with open(parent) as name:  # noqa: PTH123
            if name.read() == "find\n":  # which hides the status of what it runs
                _write(f"{os.getpid()}.lost", f"`{' '.join(sys.argv)}` under `find -exec`")
    sys.__excepthook__(kind, error, trace)
    if os.environ.get("FLAKEMILL_PDB") and trace and kind.__name__ != "BdbQuit":
        debugger = _debugger()
        debugger.reset()
        debugger.interaction(None, trace)


def _in_thread(event: "ExceptHookArgs") -> None:
    if event.exc_type is not SystemExit:
        _write(f"{os.getpid()}.lost", f"a thread of `{' '.join(sys.argv)}`")
    _print_thread_error(event)


if "FLAKEMILL_WATCH" in os.environ:
    import _thread

    sys.excepthook = _in_main
    # `threading` takes its hook from here when it is imported.
    _print_thread_error, _thread._excepthook = _thread._excepthook, _in_thread
    if "threading" in sys.modules:
        sys.modules["threading"].excepthook = _in_thread  # type: ignore[attr-defined]

if "FLAKEMILL_TERMINAL" in os.environ:
    sys.breakpointhook = lambda *_, **__: _debugger().set_trace(sys._getframe(1))

# Python runs only the first module of this name, and the toolchain may have one too.
sys.path.remove(os.path.dirname(__file__))  # noqa: PTH120
_this = sys.modules.pop(__name__)
try:
    __import__(__name__)
except ModuleNotFoundError:
    sys.modules[__name__] = _this

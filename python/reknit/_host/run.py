"""One run of the script, as `python SCRIPT` would do it."""

import atexit
import os
import re
import sys
import threading
import traceback
import warnings
from dataclasses import asdict
from importlib import invalidate_caches
from pathlib import Path
from typing import Any, NoReturn

from reknit import _watcher
from reknit._errors import ConversionWarning, is_library
from reknit._host.libraries import ImportJournal, Libraries
from reknit._host.sources import Sources
from reknit._watcher import Watcher


def run(arguments: list[str], libraries: Libraries, watcher: Watcher) -> NoReturn:
    def outgrow() -> NoReturn:
        watcher.channel.send("outgrown")
        os._exit(0)

    script = os.path.abspath(arguments[0])
    sys.argv = arguments
    sys.path.insert(0, os.path.dirname(os.path.realpath(script)))
    stdout: Any = sys.stdout
    stdout.reconfigure(line_buffering=True)
    # `watch` shows these itself.
    warnings.filterwarnings("ignore", category=ConversionWarning, append=True)
    _reseed()
    _watcher.connect(watcher)
    sources, journal = Sources(watcher, script), ImportJournal(libraries, outgrow)
    for file in libraries.own_files:
        sources.note(file, "code")

    failure: BaseException | None = None
    try:
        _execute(script, sources, journal)
    except SystemExit as ending:
        failure = ending if ending.code else None
    except BaseException as error:
        failure = error
    if not watcher.channel.is_own():  # The script has forked, and this is the child.
        os._exit(int(failure is not None))
    errors = []
    if failure is not None and failure not in watcher.reported:
        _show(failure, sources)
        errors.append(asdict(_watcher.diagnostic_of(failure)))
    _shut_down()
    journal.flush()
    watcher.channel.send("finished", diagnostics=errors)
    os._exit(0)


def _reseed() -> None:
    """These draw a seed as they are imported, which all forks would share."""
    if numpy := sys.modules.get("numpy.random"):
        numpy.seed()
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()


def _execute(script: str, sources: Sources, journal: ImportJournal) -> None:
    sources.note(script, "code")
    code = compile(Path(script).read_bytes(), script, "exec", dont_inherit=True)
    sources.install()
    journal.install()
    invalidate_caches()
    names = vars(sys.modules["__main__"])
    names.update(__file__=script, __cached__=None)
    exec(code, names)


def _show(error: BaseException, sources: Sources) -> None:
    """Prints the traceback from the script's own first line on."""
    if isinstance(error, ImportError) and error.name:
        # The user may be about to write it.
        parts = [*error.name.split("."), *re.findall(r"^cannot import name '(\w+)'", str(error))]
        sources.note(os.path.join(sys.path[0], *parts) + ".py", "code")
    if isinstance(error, SystemExit | SyntaxError):
        return  # The message and its line say all.
    report = traceback.TracebackException.from_exception(error)
    host = os.path.dirname(__file__)
    frames = [it for it in report.stack if not it.filename.startswith((host, "<frozen importlib"))]
    while len(frames) > 1 and is_library(frames[0].filename):
        del frames[0]
    report.stack = traceback.StackSummary.from_list(frames)
    print(*report.format(), sep="", file=sys.stderr)


def _shut_down() -> None:
    """What Python does at its end, but for the second that it takes to unload the libraries."""
    vars(threading)["_shutdown"]()
    atexit._run_exitfuncs()
    vars(sys.modules["__main__"]).clear()  # This closes the files that the script has left open.
    for stream in (sys.stdout, sys.stderr):
        if stream and not stream.closed:
            stream.flush()

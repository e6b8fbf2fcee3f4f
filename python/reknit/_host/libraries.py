"""Keeps the libraries of a script imported, as the script itself would have imported them.

A run notes each module of a library in a journal, with the environment variables that the script
had set by then, since those may choose a backend. The host imports the same. A later run that would
import a library in another way has outgrown its host.
"""

import builtins
import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any, NoReturn

from reknit._errors import is_library
from reknit._host.sources import Stamp, names_in, stamp_of

Settings = dict[str, str | None]
"""Environment variables that a script has set, or with None removed."""


class Libraries:
    """The side of the host."""

    def __init__(self, journal: Path) -> None:
        journal.touch()
        self.journal = journal
        self.settings: dict[str, Settings] = {}
        """For each package that is imported, those under which the script asked for it."""
        self.own_files: dict[str, Stamp] = {}
        """The user's files that a library has imported, as it may an editable package."""
        self._lines = journal.open("rb")
        self._folders = {it: stamp_of(it) for it in sys.path if is_library(it + os.sep)}

    def catch_up(self) -> None:
        lines = self._lines.readlines()
        if lines and not lines[-1].endswith(b"\n"):
            self._lines.seek(-len(lines.pop()), os.SEEK_CUR)
        if not lines:
            return
        with _silenced():
            for name, settings, is_statement in map(json.loads, lines):
                self._import(name, settings)
                if name in sys.modules and (is_statement or name not in self.settings):
                    self.settings[name] = settings
        for module in list(sys.modules.values()):
            if (file := _file_of(module)) and not is_library(file):
                self.own_files.setdefault(file, stamp_of(file))

    def _import(self, name: str, settings: Settings) -> None:
        parent = name.rpartition(".")[0]
        if name not in sys.modules and (not parent or parent in sys.modules):
            # If it fails, it will fail again in the run, which can tell the user.
            with _environment(settings), suppress(Exception, SystemExit):
                import_module(name)

    def have_changed(self) -> bool:
        """As when a package has been installed or upgraded."""
        return any(stamp_of(path) != it for path, it in (self._folders | self.own_files).items())


def _file_of(module: Any) -> str | None:
    file = names_in(module).get("__file__")
    return file if isinstance(file, str) and os.path.isabs(file) else None


@contextmanager
def _silenced() -> Iterator[None]:
    """The run has already shown what the libraries print as they are imported."""
    shown = os.dup(2)

    def redirect(to: int) -> None:
        sys.stdout.flush()
        sys.stderr.flush()
        os.dup2(to, 1)
        os.dup2(to, 2)
        os.close(to)

    redirect(os.open(os.devnull, os.O_WRONLY))
    try:
        yield
    finally:
        redirect(shown)


@contextmanager
def _environment(settings: Settings) -> Iterator[None]:
    def put(settings: Settings) -> None:
        for name, value in settings.items():
            os.environ.pop(name, None)
            os.environ.update({} if value is None else {name: value})

    before = {name: os.environ.get(name) for name in settings}
    put(settings)
    try:
        yield
    finally:
        put(before)


class ImportJournal:
    """The side of a run. It is a finder that finds nothing, and so hears of every import."""

    def __init__(self, libraries: Libraries, outgrow: Callable[[], NoReturn]) -> None:
        self._imported, self._outgrow = libraries.settings, outgrow
        self._journal = libraries.journal.open("ab", buffering=0)
        self._settings: Settings = {}
        self._sought: tuple[str, Settings] | None = None
        self._stated: set[str] = set()

    def install(self) -> None:
        plain_import, putenv, unsetenv = builtins.__import__, os.putenv, os.unsetenv

        def noted_import(name: str, *args: Any, **kwargs: Any) -> Any:
            package = name.partition(".")[0]
            if package in self._stated or is_library(sys._getframe(1).f_code.co_filename):
                return plain_import(name, *args, **kwargs)
            with self._statement(package):
                return plain_import(name, *args, **kwargs)

        def noted_putenv(name: Any, value: Any) -> None:
            putenv(name, value)
            self._note_setting(name, os.fsdecode(value))

        def noted_unsetenv(name: Any) -> None:
            unsetenv(name)
            self._note_setting(name, None)

        vars(builtins).update(__import__=noted_import)
        vars(os).update(putenv=noted_putenv, unsetenv=noted_unsetenv)
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, _path: Any, _target: Any = None) -> None:
        self.flush()
        self._sought = name, self._settings

    def flush(self) -> None:
        """A module that was sought is imported by now, unless someone only asked if it exists."""
        sought, self._sought = self._sought, None
        if sought and sought[0] in sys.modules:
            self._write(*sought, is_statement=False)

    def _write(self, name: str, settings: Settings, *, is_statement: bool) -> None:
        package = sys.modules.get(name.partition(".")[0])
        places = [_file_of(package)] if _file_of(package) else getattr(package, "__path__", [])
        if any(places) and all(is_library(f"{it}{os.sep}") for it in places):
            self._journal.write(json.dumps([name, settings, is_statement]).encode() + b"\n")

    @contextmanager
    def _statement(self, package: str) -> Iterator[None]:
        """Around the first `import` of a package in the user's own code."""
        self._stated.add(package)
        settings = self._settings
        if package in self._imported:
            found = PathFinder.find_spec(package)
            is_hidden = found and found.origin and not is_library(found.origin)
            if is_hidden or self._imported[package] != settings:
                self._outgrow()
        yield
        self.flush()
        if package not in self._imported:
            self._write(package, settings, is_statement=True)

    def _note_setting(self, name: Any, value: str | None) -> None:
        """What a library sets while it is imported is no setting of the script."""
        frame = sys._getframe()
        while frame.f_back and frame.f_code.co_name != "<module>":
            frame = frame.f_back
        if not is_library(frame.f_code.co_filename):
            self._settings = {**self._settings, os.fsdecode(name): value}

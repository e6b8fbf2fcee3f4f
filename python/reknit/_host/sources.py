"""Tells `watch` of each file that a run depends on, as it was when the run read it."""

import builtins
import io
import os
from collections.abc import Iterator
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType
from typing import Any, Literal

from reknit._errors import is_library
from reknit._watcher import Watcher

Stamp = tuple[int, int] | None
"""The time of a file's last change, in nanoseconds, and its size. None if there is no such file."""

Use = Literal["code", "data", "name"]

_CHECKPOINTS = (
    *(".safetensors", ".pt", ".pth", ".ckpt", ".bin"),
    *(".npz", ".npy", ".h5", ".keras", ".msgpack"),
)
# A script may read a whole data set.
_MAX_DATA_FILES = 1000


def stamp_of(path: str) -> Stamp:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_mtime_ns, status.st_size


class Sources:
    def __init__(self, watcher: Watcher, script: str) -> None:
        self._watcher = watcher
        self._folders = tuple(os.path.join(it, "") for it in (os.getcwd(), os.path.dirname(script)))
        self._data: set[str] = set()

    def install(self) -> None:
        plain_open, plain_code = io.open, SourceFileLoader.get_code
        plain_stats = SourceFileLoader.path_stats

        def noted_open(file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
            if isinstance(file, str | os.PathLike) and mode in ("r", "rb", "rt"):
                self._note_opened(os.path.abspath(os.fsdecode(file)))
            return plain_open(file, mode, *args, **kwargs)

        def noted_code(loader: SourceFileLoader, name: str) -> CodeType | None:
            if is_library(loader.path):
                return plain_code(loader, name)
            self.note(loader.path, "code")
            code = plain_code(loader, name)
            self.note_names(os.path.dirname(loader.path), code)
            return code

        def exact_stats(loader: SourceFileLoader, path: str) -> Any:
            """Python's cache of bytecode misses a second edit within one second."""
            stamp = None if is_library(path) else stamp_of(path)
            return {"mtime": stamp[0], "size": stamp[1]} if stamp else plain_stats(loader, path)

        vars(builtins).update(open=noted_open)
        vars(io).update(open=noted_open)
        loader: Any = SourceFileLoader
        loader.get_code, loader.path_stats = noted_code, exact_stats

    def note(self, path: str, use: Use) -> None:
        path = os.path.abspath(path)
        if use != "code":
            if path not in self._data and len(self._data) >= _MAX_DATA_FILES:
                return
            self._data.add(path)
        if self._watcher.channel.is_own():
            self._watcher.channel.send("read", path=path, use=use, stamp=stamp_of(path))

    def note_names(self, folder: str, values: Any) -> None:
        """Notes the checkpoints that strings name. Some libraries read those without `open`."""
        for text in _strings(values):
            for path in {text, os.path.join(folder, text)}:
                if path.endswith(_CHECKPOINTS) and os.path.isfile(path):
                    self.note(path, "name")

    def _note_opened(self, path: str) -> None:
        is_own = path.startswith(self._folders) or path.endswith(_CHECKPOINTS)
        if not is_own or is_library(path) or Path(path).is_relative_to(self._watcher.scratch):
            return
        if os.path.isfile(path) or not os.path.exists(path):
            self.note(path, "data")
        # The folder of a Hugging Face model has its weights beside this.
        if os.path.basename(path) == "config.json":
            for weights in Path(path).parent.glob("*.safetensors"):
                self.note(str(weights), "name")


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, CodeType | tuple | list):
        for item in value.co_consts if isinstance(value, CodeType) else value:
            yield from _strings(item)

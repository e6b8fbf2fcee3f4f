"""Tells `watch` of each file that a run depends on, as it was when the run read it."""

import functools
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, Literal

from reknit._errors import is_library
from reknit._watcher import Watcher

Stamp = tuple[int, int] | None
"""The time of a file's last change, in nanoseconds, and its size. None if there is no such file."""

Use = Literal["code", "data"]

_Opening = Callable[..., tuple[Any, str]]
"""From the arguments of a function to the file that it opens, and a mode as `open` has them."""

# Some libraries open their files without Python.
_OPENERS: dict[str, dict[str, _Opening]] = {
    "builtins": {"open": lambda file, mode="r", *_, **__: (file, mode)},
    "os": dict.fromkeys(("rename", "replace"), lambda src, dst, **_: (dst, "w")),
    "h5py._hl.files": {"make_fid": lambda name, mode, *_, **__: (name, mode)},
    "safetensors": {
        "safe_open": lambda filename, *_, **__: (filename, "r"),
        "serialize_file": lambda tensor_dict, filename, *_, **__: (filename, "w"),
    },
    "torch.serialization": {"_open_zipfile_writer": lambda name_or_buffer: (name_or_buffer, "w")},
}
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


def names_in(module: Any) -> dict[str, Any]:
    """Some modules import more when any attribute is asked of them."""
    with suppress(AttributeError):
        names: dict[str, Any] = object.__getattribute__(module, "__dict__")
        return names
    return {}


class Sources:
    def __init__(self, watcher: Watcher, script: str) -> None:
        self._watcher = watcher
        self._folders = tuple(os.path.join(it, "") for it in (os.getcwd(), os.path.dirname(script)))
        self._data: set[str] = set()

    def install(self) -> None:
        plain_code, plain_stats = SourceFileLoader.get_code, SourceFileLoader.path_stats
        plain_execute = SourceFileLoader.exec_module

        def noted_code(loader: SourceFileLoader, name: str) -> CodeType | None:
            if not is_library(loader.path):
                self.note(loader.path, "code")
            return plain_code(loader, name)

        def exact_stats(loader: SourceFileLoader, path: str) -> Any:
            """Python's cache of bytecode misses a second edit within one second."""
            stamp = None if is_library(path) else stamp_of(path)
            return {"mtime": stamp[0], "size": stamp[1]} if stamp else plain_stats(loader, path)

        def execute(loader: SourceFileLoader, module: ModuleType) -> None:
            plain_execute(loader, module)
            if loader.name in _OPENERS:
                self._listen_to(loader.name)

        loader: Any = SourceFileLoader
        loader.get_code, loader.path_stats, loader.exec_module = noted_code, exact_stats, execute
        self._listen_to(*_OPENERS)

    def _listen_to(self, *modules: str) -> None:
        """Wraps their openers, also in the modules that have imported them."""
        openers = [
            (name, plain, self._noted(plain, opening))
            for module in modules
            for name, opening in _OPENERS[module].items()
            if (plain := names_in(sys.modules.get(module)).get(name))
        ]
        for holder in sys.modules.keys() - sys.builtin_module_names | set(modules):
            names = names_in(sys.modules.get(holder))
            for name, plain, noted in openers:
                if names.get(name) is plain:
                    names[name] = noted

    def _noted(self, plain: Any, opening: _Opening) -> Any:
        def noted(*args: Any, **kwargs: Any) -> Any:
            with suppress(TypeError):  # It is no path, or the call is wrong and will say so.
                file, mode = opening(*args, **kwargs)
                self._note_opened(os.path.abspath(os.fsdecode(file)), mode)
            return plain(*args, **kwargs)

        if isinstance(plain, type):  # It stays a class, as annotations may join it to others.
            return type(plain.__name__, (), {"__new__": lambda _, *a, **k: noted(*a, **k)})
        return functools.wraps(plain)(noted)

    def note(self, path: str, use: Use) -> None:
        path = os.path.abspath(path)
        if use == "data":
            if path not in self._data and len(self._data) >= _MAX_DATA_FILES:
                return
            self._data.add(path)
        self._tell("read", path=path, use=use, stamp=stamp_of(path))

    def _note_opened(self, path: str, mode: str) -> None:
        is_own = path.startswith(self._folders) or path.endswith(_CHECKPOINTS)
        if not is_own or is_library(path) or Path(path).is_relative_to(self._watcher.scratch):
            return
        # "r+" counts as a read: `numpy.memmap` opens every file so, and seldom writes it.
        if "r" not in mode:
            self._tell("wrote", path=path)
        elif os.path.isfile(path) or not os.path.exists(path):
            self.note(path, "data")

    def _tell(self, event: str, **fields: Any) -> None:
        if self._watcher.channel.is_own():
            self._watcher.channel.send(event, **fields)

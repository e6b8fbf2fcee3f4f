"""Has the compiler do a job, and reads its JSON messages."""

import json
import os
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reknit import _files, _server, _watcher
from reknit._binary import binary
from reknit._errors import ConversionError, Diagnostic, Frame
from reknit._files import StrPath

_ERRORS_SHOWN = 10

Flags = Sequence[tuple[str, Any]]
"""Those of `reknit build`. A flag whose value is None is left out."""


@dataclass(frozen=True)
class Finished:
    event: Mapping[str, Any]
    """The last message, which tells what was made."""
    diagnostics: tuple[Diagnostic, ...]


def scratch_folder() -> AbstractContextManager[Path]:
    """For the files that are handed to the compiler."""
    watcher = _watcher.current()
    return _files.scratch_folder(watcher.scratch if watcher else None)


@dataclass(frozen=True)
class Compiler:
    """That of one output. It is the running `watch`, if there is one."""

    output: StrPath

    def build(self, source: StrPath, flags: Flags) -> Finished:
        return self._compile(source, flags, writes=True)

    def check(self, source: StrPath, flags: Flags) -> Finished:
        return self._compile(source, flags, writes=False)

    def _compile(self, source: StrPath, flags: Flags, *, writes: bool) -> Finished:
        flags = [("output", os.fspath(self.output)), *flags]
        words = [f"--{flag}={_spelt(value)}" for flag, value in flags if value is not None]
        words += ["--", os.fspath(source)]
        request = {"folder": os.getcwd(), "words": words, "writes": writes}
        if not _is_unicode("".join([os.getcwd(), *words])):
            raise ConversionError("a path is not UTF-8; rename it")
        watcher = _watcher.current()
        answer = watcher.channel.compile(request) if watcher else _server.compile(request)
        return _finished(answer["messages"], answer["refusal"])


def _spelt(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _is_unicode(text: str) -> bool:
    return text.encode(errors="ignore").decode() == text


def link(plan: Path) -> Finished:
    done = subprocess.run(
        [binary(), "link", plan],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        check=False,
    )
    return _finished(done.stdout, done.stderr or f"reknit ended with {done.returncode}")


def _finished(messages: str, refusal: str) -> Finished:
    """`refusal` tells why there are no messages, if there are none."""
    events = [json.loads(line) for line in messages.split("\n") if line]
    diagnostics = tuple(_diagnostic(it) for it in events if it["event"] == "diagnostic")
    errors = [str(it) for it in diagnostics if it.severity == "error"]
    if errors or not events:
        more = [f"and {len(errors) - _ERRORS_SHOWN} more"] if len(errors) > _ERRORS_SHOWN else []
        raise ConversionError("\n".join(errors[:_ERRORS_SHOWN] + more) or refusal, diagnostics)
    return Finished(events[-1], diagnostics)


def _diagnostic(event: Mapping[str, Any]) -> Diagnostic:
    origin = tuple(Frame(it["file"], it["line"]) for it in event["origin"])
    fields = ("severity", "message", "rule", "file", "line", "column")
    return Diagnostic(origin=origin, **{it: event[it] for it in fields})

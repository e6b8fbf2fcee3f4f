"""Runs the compiler, and reads its JSON messages."""

import json
import os
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from reknit._binary import binary
from reknit._errors import ConversionError, Diagnostic, Frame
from reknit._files import StrPath

_ERRORS_SHOWN = 10

Flags = Sequence[tuple[str, Any]]


@dataclass(frozen=True)
class Finished:
    event: Mapping[str, Any]
    """The last message, which tells what was made."""
    diagnostics: tuple[Diagnostic, ...]


def compile_with(command: str, source: StrPath, flags: Flags) -> Finished:
    """Runs a command that takes a model. A flag whose value is None is left out."""
    words = [f"--{flag}={_spelt(value)}" for flag, value in flags if value is not None]
    return run(command, "--message-format=json", *words, "--", os.fspath(source))


def _spelt(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def run(*words: str) -> Finished:
    done = subprocess.run(
        [str(binary()), *words],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        check=False,
    )
    events = [json.loads(line) for line in done.stdout.split("\n") if line]
    diagnostics = tuple(_diagnostic(it) for it in events if it["event"] == "diagnostic")
    if done.returncode:
        errors = [str(it) for it in diagnostics if it.severity == "error"]
        more = [f"and {len(errors) - _ERRORS_SHOWN} more"] if len(errors) > _ERRORS_SHOWN else []
        message = "\n".join(errors[:_ERRORS_SHOWN] + more) or done.stderr.split("\n\n")[0]
        raise ConversionError(message or f"reknit ended with {done.returncode}", diagnostics)
    return Finished(events[-1], diagnostics)


def _diagnostic(event: Mapping[str, Any]) -> Diagnostic:
    origin = tuple(Frame(it["file"], it["line"]) for it in event["origin"])
    fields = ("severity", "message", "rule", "file", "line", "column")
    return Diagnostic(origin=origin, **{it: event[it] for it in fields})

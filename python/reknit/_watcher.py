"""What a script tells the `reknit watch` that runs it. Without one, nothing is told."""

import time
import traceback
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from reknit._channel import Channel
from reknit._errors import ConversionError, Diagnostic, Error, Frame, is_library
from reknit._files import SCRATCH_PREFIX, StrPath


@dataclass(frozen=True)
class Watcher:
    channel: Channel
    scratch: Path
    """A folder that it empties after each run, also one that was killed."""
    reported: list[BaseException] = field(default_factory=list)
    """The errors that it has been told of."""


_watcher: Watcher | None = None


def connect(watcher: Watcher) -> None:
    global _watcher
    _watcher = watcher


def current() -> Watcher | None:
    return _watcher if _watcher and _watcher.channel.is_own() else None


class Call:
    """The course of one call of `convert`."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self.diagnostics: Sequence[Diagnostic] = ()

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[name] += time.perf_counter() - start


@contextmanager
def reported_call(path: StrPath) -> Iterator[Call]:
    call, watcher = Call(), current()
    if not watcher:
        yield call
        return
    stack = _own_frames(traceback.extract_stack())
    try:
        yield call
    except Exception as error:
        watcher.reported.append(error)
        _report(watcher, path, call, _diagnostics(error), stack)
        raise
    _report(watcher, path, call, call.diagnostics, stack)


def _report(
    watcher: Watcher,
    path: StrPath,
    call: Call,
    diagnostics: Sequence[Diagnostic],
    stack: tuple[Frame, ...],
) -> None:
    def placed(diagnostic: Diagnostic) -> Diagnostic:
        """At a line that the user can open, which is that of the call if there is no other."""
        if SCRATCH_PREFIX not in diagnostic.file:
            return diagnostic
        own = [it for it in diagnostic.origin if not is_library(it.file)]
        place = [*own, *stack, Frame("", 1)][0]
        return replace(diagnostic, file=place.file, line=place.line, column=1)

    watcher.channel.send(
        "converted",
        output=str(path),
        stages=list(call.seconds.items()),
        diagnostics=[asdict(placed(it)) for it in diagnostics],
    )


def _diagnostics(error: Exception) -> Sequence[Diagnostic]:
    """The compiler's own, unless the error says more than those, as a failed check does."""
    if isinstance(error, ConversionError) and error.diagnostics and not error.is_of_check:
        return error.diagnostics
    return [diagnostic_of(error)]


def diagnostic_of(error: BaseException) -> Diagnostic:
    """At the innermost line of the user's, in the error itself or else in what caused it."""
    frames = _own_frames(traceback.extract_tb(error.__traceback__))
    if not frames and error.__cause__:
        frames = diagnostic_of(error.__cause__).origin
    message = f"{type(error).__name__}: {error}".removesuffix(": ")
    if isinstance(error, SyntaxError) and error.filename and Path(error.filename).is_file():
        frames = (Frame(error.filename, max(error.lineno or 1, 1)), *frames)
        message = f"{type(error).__name__}: {error.msg}"
    if isinstance(error, Error):
        message = str(error)
    place = frames[0] if frames else Frame(SCRATCH_PREFIX, 1)
    return Diagnostic("error", message, None, place.file, place.line, 1, frames)


def _own_frames(stack: traceback.StackSummary) -> tuple[Frame, ...]:
    """The innermost first."""
    own = [it for it in reversed(stack) if not is_library(it.filename)]
    return tuple(Frame(it.filename, it.lineno or 1) for it in own)

import os
from collections.abc import Sequence
from dataclasses import dataclass

from reknit._files import SCRATCH_PREFIX

_LIBRARIES = ("site-packages", "<frozen", os.path.dirname(os.__file__), os.path.dirname(__file__))


@dataclass(frozen=True)
class Frame:
    """A line of the program that a model was exported from."""

    file: str
    line: int


@dataclass(frozen=True)
class Diagnostic:
    """One message of the compiler. Its fields are those of the JSON message."""

    severity: str
    message: str
    rule: str | None
    file: str
    line: int
    column: int
    origin: tuple[Frame, ...]

    def __str__(self) -> str:
        own = (it for it in self.origin if not any(part in it.file for part in _LIBRARIES))
        place = next(own, Frame(self.file, self.line))
        if SCRATCH_PREFIX in place.file:
            return self.message
        return f"{place.file}:{place.line}: {self.message}"


class Error(Exception):
    """The base of all that reknit raises."""


class ExportError(Error):
    """The model cannot be traced. The framework's own error, if any, is the cause."""


class ConversionError(Error):
    """The compiler refused the model, or its results are not the framework's."""

    def __init__(self, message: str, diagnostics: Sequence[Diagnostic] = ()) -> None:
        super().__init__(message)
        self.diagnostics = tuple(diagnostics)


class ConversionWarning(UserWarning):
    """The model was written, but may not be what was wanted."""

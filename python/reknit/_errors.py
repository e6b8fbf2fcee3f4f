import os
from collections.abc import Sequence
from dataclasses import dataclass

from reknit._files import SCRATCH_PREFIX

_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}
_LIBRARIES = ("<", os.path.dirname(os.__file__) + os.sep, os.path.dirname(__file__) + os.sep)


def is_library(file: str) -> bool:
    """Whether a file is of Python, of an installed package or made up, and so not the user's."""
    return file.startswith(_LIBRARIES) or not _LIBRARY_FOLDERS.isdisjoint(file.split(os.sep))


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
        own = (it for it in self.origin if not is_library(it.file))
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

    def __init__(
        self, message: str, diagnostics: Sequence[Diagnostic] = (), *, is_of_check: bool = False
    ) -> None:
        super().__init__(message)
        self.is_of_check = is_of_check
        self.diagnostics = tuple(diagnostics)


class ConversionWarning(UserWarning):
    """The model was written, but may not be what was wanted."""

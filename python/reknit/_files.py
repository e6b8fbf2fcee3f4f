import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

StrPath = str | os.PathLike[str]

SCRATCH_PREFIX = "reknit-scratch-"


@contextmanager
def scratch_folder(within: Path | None = None) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix=SCRATCH_PREFIX, dir=within) as folder:
        yield Path(folder)


@contextmanager
def replacing(path: StrPath) -> Iterator[BinaryIO]:
    """Writes a file that appears all at once, so that `reknit watch` never sees half of it."""
    target = Path(path).resolve()
    draft = target.with_name(f".reknit-{uuid.uuid4().hex}")
    try:
        file = draft.open("w+b")
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    try:
        with file:
            yield file
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)

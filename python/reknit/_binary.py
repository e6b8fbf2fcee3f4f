import os
import shutil
from importlib import metadata
from pathlib import Path

from reknit._errors import Error


def binary() -> Path:
    """The `reknit` program: that of `$REKNIT_BINARY`, of this package, or else of the path."""
    found = os.environ.get("REKNIT_BINARY") or _installed() or shutil.which("reknit")
    if not found:
        raise Error("the reknit program is missing: install the package again")
    return Path(found).resolve()


def _installed() -> Path | None:
    try:
        files = metadata.files("reknit") or []
    except metadata.PackageNotFoundError:
        return None
    programs = (Path(it.locate()) for it in files if it.name in ("reknit", "reknit.exe"))
    return next((it for it in programs if it.is_file()), None)

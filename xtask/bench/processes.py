"""Runs reknit, and measures it from outside."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

Command = Sequence[str | Path]


def timed(command: Command) -> tuple[float, int]:
    """The seconds and the peak bytes of one process. GNU time tells the peak, as it forks small."""
    with tempfile.NamedTemporaryFile("r") as peak:
        start = time.perf_counter()
        done = subprocess.run(["time", "-f%M", "-o", peak.name, *command], capture_output=True)
        seconds = time.perf_counter() - start
        if done.returncode:
            sys.exit(done.stderr.decode())
        return seconds, int(peak.read()) << 10


class Watch:
    """A running `reknit watch`."""

    def __init__(self, reknit: str, arguments: Command) -> None:
        command = [reknit, "watch", *arguments, "--message-format=json"]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE)

    def __enter__(self) -> "Watch":
        self.wait()
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()

    def wait(self) -> None:
        events = map(json.loads, self.process.stdout or ())
        if not next((it["ok"] for it in events if it["event"] == "built"), False):
            sys.exit("a watched build failed")

    def save(self, path: Path, pieces: Iterable[bytes]) -> float:
        """The seconds from the save until the new output is in place."""
        draft = path.with_suffix(".draft")
        with draft.open("wb") as file:
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        # Syncing the new file and holding the old one keep their cost out of the timed rename.
        with path.open("rb"):
            start = time.perf_counter()
            draft.replace(path)
            self.wait()
            return time.perf_counter() - start

    def resident_bytes(self) -> int:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(r"VmRSS:\s*(\d+)", status)[0]) << 10

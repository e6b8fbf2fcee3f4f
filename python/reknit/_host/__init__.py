"""The process in which `reknit watch` runs a script, again and again.

The host imports the libraries that runs have imported, and nothing of the user's. Each run is a
fork of it, and so starts warm and clean. Where a fork is not safe, the host does one run itself and
ends. `watch` then starts the next host at once, which is warm by the time of the next save.
"""

import gc
import os
import select
import shutil
import signal
import sys
import threading
import time
import warnings
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from reknit._channel import Channel
from reknit._host.libraries import Libraries
from reknit._host.run import run
from reknit._watcher import Watcher

_POLL_SECONDS = 0.005


def main() -> None:
    """The arguments are a folder of `watch`, the script, and those of the script."""
    folder, *arguments = sys.argv[1:]
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        # Or else JAX would compile each op of the model anew in every run.
        os.environ["JAX_COMPILATION_CACHE_DIR"] = os.path.join(folder, "jax")
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    _Host(Path(folder), arguments).serve()


class _Host:
    def __init__(self, folder: Path, arguments: list[str]) -> None:
        self._folder, self._arguments = folder, arguments
        self._libraries = Libraries(folder / "imports")
        self._running: int | None = None
        # The pipes to `watch` move out of the way, and the script prints to standard error.
        self._orders = open(os.dup(0), "rb")  # noqa: SIM115
        self._channel = Channel(self._orders, open(os.dup(1), "wb"))  # noqa: SIM115
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)

    def serve(self) -> None:
        if hasattr(select, "poll"):
            threading.Thread(target=self._end_with_watch, daemon=True).start()
        try:
            self._take_orders()
        except (EOFError, BrokenPipeError):
            self._end()

    def _take_orders(self) -> NoReturn:
        while True:
            self._libraries.catch_up()
            can_fork = _can_fork()
            # A collection in a run would touch, and so copy, every page of the libraries.
            gc.freeze()
            self._channel.receive("run")
            if self._libraries.have_changed():
                self._channel.send("outgrown")
                os._exit(0)
            self._running = _fork() if can_fork else 0
            if not self._running:
                self._run(is_last=not can_fork)
            self._supervise(self._running)

    def _run(self, *, is_last: bool) -> NoReturn:
        if sys.platform != "win32":
            os.setpgid(0, 0)
        self._channel.take_over()
        self._channel.send("started", process=os.getpid(), is_last=is_last)
        run(self._arguments, self._libraries, Watcher(self._channel, self._folder / "scratch"))

    def _supervise(self, process: int) -> None:
        """Imports what the run imports meanwhile, so that the very next run is warm."""
        while not (ending := os.waitpid(process, os.WNOHANG))[0]:
            self._libraries.catch_up()
            time.sleep(_POLL_SECONDS)
        self._kill_run()
        self._channel.send("ended", status=os.waitstatus_to_exitcode(ending[1]))

    def _kill_run(self) -> None:
        if self._running:
            with suppress(ProcessLookupError):
                os.killpg(self._running, signal.SIGKILL)
        self._running = None

    def _end_with_watch(self) -> None:
        """`watch` may be killed at any time, and nothing must stay behind."""
        poll = select.poll()
        poll.register(self._orders, select.POLLHUP)
        poll.poll()
        self._end()

    def _end(self) -> NoReturn:
        self._kill_run()
        shutil.rmtree(self._folder, ignore_errors=True)
        if sys.platform != "win32":
            os.killpg(0, signal.SIGKILL)
        os._exit(0)


def _fork() -> int:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Python warns of the thread that waits for the end.
        return os.fork()


def _can_fork() -> bool:
    """A fork has none of the threads that a library has started, and would wait for them."""
    if sys.platform != "linux":
        return False
    own_threads = 2
    if len(os.listdir("/proc/self/task")) > own_threads:
        # Some libraries, such as OpenBLAS, end theirs at a fork and start them again later.
        if not (trial := _fork()):
            os._exit(0)
        os.waitpid(trial, 0)
    return len(os.listdir("/proc/self/task")) <= own_threads

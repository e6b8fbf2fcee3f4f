"""The compiler that stays between calls of `convert`, so that each reuses the work of the last."""

import atexit
import os
import subprocess
import threading
from contextlib import suppress

from reknit._binary import binary
from reknit._channel import Channel, Message
from reknit._errors import ConversionError


class _Server:
    def __init__(self) -> None:
        self.binary = binary()
        self._process = subprocess.Popen(
            [self.binary, "serve"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        assert self._process.stdin and self._process.stdout
        self.channel = Channel(self._process.stdout, self._process.stdin)
        atexit.register(self.stop)

    def stop(self) -> int | None:
        """Gives its exit status."""
        atexit.unregister(self.stop)
        if self.channel.is_own():
            with suppress(BrokenPipeError), self._process:
                self._process.kill()
        return self._process.returncode


# A call takes its server from here, so that calls on several threads run side by side.
_idle: list[_Server] = []
_lock = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def compile(request: Message) -> Message:
    with _lock:
        kept = _idle.pop() if _idle else None
    if kept and kept.binary == binary():
        # One that was left alone for long has ended by itself.
        with suppress(ConversionError):
            return _ask(kept, request)
    elif kept:
        kept.stop()
    return _ask(_Server(), request)


def _ask(server: _Server, request: Message) -> Message:
    try:
        answer = server.channel.compile(request)
    except (EOFError, OSError):
        raise ConversionError(f"reknit ended with {server.stop()}") from None
    except BaseException:  # After an interrupt, its answer would be taken for the next one.
        server.stop()
        raise
    _idle.append(server)
    return answer

"""JSON lines to and from a running compiler: that of `reknit serve`, or of `reknit watch`."""

import json
import os
import threading
from contextlib import suppress
from typing import IO, Any

Message = dict[str, Any]


class Channel:
    def __init__(self, reader: IO[bytes], writer: IO[bytes]) -> None:
        self._reader, self._writer = reader, writer
        self._asking, self._sending = threading.Lock(), threading.Lock()
        self._owner = os.getpid()

    def is_own(self) -> bool:
        """A forked process must not talk into the conversation of its parent."""
        return self._owner == os.getpid()

    def take_over(self) -> None:
        self._owner = os.getpid()

    def send(self, event: str, **fields: Any) -> None:
        # A process that was killed may have left half a line.
        with self._sending:
            self._writer.write(f"\n{json.dumps({'event': event, **fields})}\n".encode())
            self._writer.flush()

    def receive(self, event: str) -> Message:
        """Passes over what was meant for a process that was killed."""
        for line in self._reader:
            with suppress(ValueError):
                message = json.loads(line)
                if isinstance(message, dict) and message.get("event") == event:
                    return message
        raise EOFError

    def compile(self, request: Message) -> Message:
        with self._asking:
            self.send("compile", **request)
            return self.receive("compiled")

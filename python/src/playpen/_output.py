"""A command's output, as it comes."""

from __future__ import annotations

import base64
import codecs
import re
from collections.abc import Callable

from ._child import Message

# These are the control codes but for white space and the separators that programs print for one another, such as
# NUL. Then come the codes that reorder a line, and the surrogates, which may be printed as raw bytes.
_DRIVES_TERMINAL = re.compile(r"[\x01-\x08\x0e-\x1b\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_BARE_RETURN = re.compile(r"\r(?!\n)")


class Chunk(str):
    """Some text that a command has just written. `stream` is "stdout" or "stderr", and `data` has the bytes."""

    stream: str
    data: bytes


OnOutput = Callable[[Chunk], object]


class Relay:
    """Passes the program's events on as Chunks. A character that is split between two of them comes with the second."""

    def __init__(self, on_output: OnOutput | None) -> None:
        self._on_output = on_output
        self._decoders = {name: codecs.getincrementaldecoder("utf-8")("replace") for name in ("stdout", "stderr")}

    def hear(self, event: Message) -> None:
        if output := event.get("output"):
            self._give(output["stream"], base64.b64decode(output["data"] or ""), final=False)

    def finish(self) -> None:
        for stream in self._decoders:
            self._give(stream, b"", final=True)

    def _give(self, stream: str, data: bytes, final: bool) -> None:
        chunk = Chunk(self._decoders[stream].decode(data, final))
        chunk.stream, chunk.data = stream, data
        on_output = self._on_output
        if on_output and (chunk or data):
            self._on_output = None  # One that raises cancels the command, and is not called again.
            on_output(chunk)
            self._on_output = on_output


class Capture:
    """An `on_output` that keeps the first `limit` bytes of both streams together, and calls `when_full` past that."""

    def __init__(self, limit: int, when_full: Callable[[], None]) -> None:
        self._room, self._when_full = limit, when_full
        self._kept = {"stdout": bytearray(), "stderr": bytearray()}
        self.overflowed = False

    def __call__(self, chunk: Chunk) -> None:
        kept = chunk.data[: self._room]
        self._kept[chunk.stream] += kept
        self._room -= len(kept)
        if len(kept) < len(chunk.data):
            self.overflowed = True
            self._when_full()

    def text(self, stream: str) -> str:
        return self._kept[stream].decode(errors="replace")


def inert(text: str) -> str:
    """Returns text that cannot drive a terminal, and that a program can still split at NUL or at CRLF."""
    return _DRIVES_TERMINAL.sub("\ufffd", _BARE_RETURN.sub("\n", text))

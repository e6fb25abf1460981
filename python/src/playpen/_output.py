"""A command's output, as it comes."""

from __future__ import annotations

import base64
import codecs
from collections.abc import Callable

from ._child import Message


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

"""Checks a block of code as a model wrote it."""

from __future__ import annotations

import posixpath
import re
from dataclasses import dataclass
from pathlib import Path

from ._errors import Error

_LANGUAGES = {"python": "python", "py": "python", "python3": "python", "bash": "bash", "shell": "bash", "sh": "sh"}
_FILENAME = re.compile(r"\ufeff?#[ \t]*filename:([^\r\n]*)")


class BadBlock(Error, ValueError):
    """Its message is written for the model."""


@dataclass(frozen=True)
class Block:
    """Code that is fit to run: `language` is python, bash or sh, and `filename` is inside the workspace."""

    code: str
    language: str
    filename: str

    def stage(self, folder: Path) -> list[str]:
        """Writes the code into folder, and returns the arguments that make `playpen run` send all there and run it."""
        try:
            path = folder / self.filename
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(self.code.encode())
        except OSError as e:
            raise BadBlock(f"cannot save the code as {self.filename!r:.200}: {e.strerror}; choose another name") from e
        return [f"--lang={self.language}", f"--entry={self.filename}", "--exclude=!*", "--", str(folder)]


def parse(code: str, tag: str) -> Block:
    language = _LANGUAGES.get(tag.strip().lower())
    if language is None:
        raise BadBlock(f"unknown language {tag!r:.40}; only blocks marked python, bash or sh are run")
    if not code.strip():
        raise BadBlock("the block is empty; send the code to run")
    try:
        code.encode()
    except UnicodeEncodeError as e:
        raise BadBlock(f"character {e.start} of the code is not valid UTF-8; write it as an escape") from e
    if named := _FILENAME.match(code):
        return Block(code, language, _inside(named[1].strip()))
    # One hidden name, so that blocks neither pile up nor show in `ls`.
    return Block(code, language, ".block.py" if language == "python" else ".block.sh")


def _inside(name: str) -> str:
    path = posixpath.normpath(name).removeprefix("/work/")
    if path.split("/")[0] in ("", ".", "..") or name.endswith("/") or not name.isprintable():
        raise BadBlock(f"the filename {name!r:.200} is not in the workspace; use a relative one, such as pkg/a.py")
    return path

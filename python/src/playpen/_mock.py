"""Answers blocks with no program and no host, for `mock=`.

Real blocks are checked by the playpen program. This holds only as much of that as a mock needs to be given a Block.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Iterable
from threading import Event

from ._output import Chunk, OnOutput
from ._result import EXIT_CANCELLED, Answer, Block, Result

Mock = str | Callable[[Block], str | tuple[int, str]]

CANCELLED = "[playpen] The run was cancelled.\n"
NOT_APPROVED = "[playpen] The user did not approve this block, so it did not run. Ask what to change.\n"
_BAD_BLOCK = "[playpen] This block did not run: it is empty, has an unknown language, or is not in the workspace.\n"
_LANGUAGES = {"python": "python", "py": "python", "python3": "python", "bash": "bash", "shell": "bash", "sh": "sh"}


def execute(blocks: Iterable[tuple[str, str]], mock: Mock, approve: Callable[[Block], bool], cancel: Event) -> Answer:
    output = ""
    for code, language in blocks:
        block = _parse(code, language)
        approved = block and not cancel.is_set() and approve(block)
        if cancel.is_set():
            return Answer(EXIT_CANCELLED, output + CANCELLED)
        if not block or not approved:
            return Answer(1, output + (NOT_APPROVED if block else _BAD_BLOCK))
        exit_code, text = answer(mock, block)
        output += text
        if exit_code:
            return Answer(exit_code, output)
    return Answer(0, output)


def answer(mock: Mock, block: Block) -> tuple[int, str]:
    """Returns the exit code and the output that the mock gives for a block."""
    given = mock if isinstance(mock, str) else mock(block)
    return (0, given) if isinstance(given, str) else given


def result(exit_code: int, output: str, on_output: OnOutput | None) -> Result:
    """Returns the Result of a command that did not really run."""
    if on_output and output:
        chunk = Chunk(output)
        chunk.stream, chunk.data = "stdout", output.encode()
        on_output(chunk)
    state = "failed" if exit_code else "succeeded"
    return Result(id="", state=state, exit_code=exit_code, stdout=output, answer=output)


def _parse(code: str, tag: str) -> Block | None:
    language = _LANGUAGES.get(tag.strip().lower())
    filename = ".block.py" if language == "python" else ".block.sh"
    if named := re.match(r"\ufeff?#[ \t]*filename:([^\r\n]*)", code):
        filename = posixpath.normpath(named[1].strip()).removeprefix("/work/")
    outside = filename.split("/")[0] in ("", ".", "..")
    return Block(code, language, filename) if language and code.strip() and not outside else None

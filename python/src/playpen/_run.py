"""One run of a script or of a piece of code."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event
from typing import TYPE_CHECKING, TypedDict, cast

from . import _block, _options, _program
from ._errors import Error, Refused
from ._options import Options
from ._result import EXIT_CANCELLED, Result, from_report
from ._threads import in_thread

if TYPE_CHECKING:
    from typing_extensions import Unpack

StrPath = str | os.PathLike[str]


class Job(TypedDict, total=False):
    """What one run sends, and where its outputs go."""

    # The script's text, in place of its path.
    code: str
    language: str
    # Each is PATH[:DEST], as for --file.
    files: Sequence[StrPath]
    stdin: str | bytes
    out: StrPath


class Call(Job, Options, total=False):
    """The keyword arguments of `run`."""


def run(script: StrPath | None = None, *args: str, **call: Unpack[Call]) -> Result:
    """Runs a file, a folder or `code=` in a scratch folder. Raises Refused if none of it ran."""
    return submit(script, args, call, [], Event())


async def arun(script: StrPath | None = None, *args: str, **call: Unpack[Call]) -> Result:
    """Like `run`. Cancelling the task kills the job."""
    return await in_thread(lambda cancel: submit(script, args, call, [], cancel))


def submit(script: StrPath | None, args: Sequence[str], call: Call, flags: Sequence[str], cancel: Event) -> Result:
    call = cast(Call, {k: v for k, v in call.items() if v is not None or k not in Job.__annotations__})
    options = cast(Options, {name: value for name, value in call.items() if name not in Job.__annotations__})
    _options.check(options)
    if (script is None) == ("code" not in call):
        raise TypeError("give either the path of a script or code=, and not both")
    if isinstance(call.get("files"), str):
        raise TypeError(f"files= takes a list; write files=[{call['files']!r}]")
    # A path is made absolute, as "-" would mean stdin.
    words = [*flags, *(f"--file={os.path.join(os.getcwd(), path)}" for path in call.get("files", ()))]
    if "out" in call:
        words.append(f"--out={os.path.abspath(call['out'])}")
    with TemporaryDirectory(prefix="playpen-") as temp:
        if "stdin" in call:
            data = call["stdin"]
            Path(temp, "stdin").write_bytes(data.encode() if isinstance(data, str) else data)
            words.append(f"--stdin={temp}/stdin")
        if script is None:
            words += _block.parse(call["code"], call.get("language", "python")).stage(Path(temp, "job"))
        else:
            words += [f"--lang={call['language']}"] if "language" in call else []
            words += ["--", os.path.abspath(script)]
        return execute([*words, *args], options, cancel)


def execute(words: Sequence[str], options: Options, cancel: Event) -> Result:
    """Calls `playpen run` with the options' flags and then words."""
    cancelled = Result(id="", state="cancelled", exit_code=EXIT_CANCELLED)
    if cancel.is_set():
        return cancelled
    limit = _options.time_limit(options)
    reply = _program.call(["run", "--json", *_options.flags(options), *words], limit, cancel)
    report = reply.document()
    ended = isinstance(report, dict) and report.get("exit_code") is not None
    if reply.overdue and (not ended or report["state"] == "cancelled"):
        raise Error(f"gave up on the run after {limit:g} seconds; see `playpen machines`, or raise patience=")
    if not ended:
        if cancel.is_set():
            return replace(cancelled, error=reply.complaint()) if report else cancelled
        raise Error(reply.complaint())
    if report["state"] == "refused":
        raise Refused(report["error"])
    return from_report(report)

"""One run of a script or of a piece of code."""

from __future__ import annotations

import base64
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from tempfile import NamedTemporaryFile
from threading import Event
from typing import TYPE_CHECKING, Any, TypedDict, cast

from . import _child, _options
from ._options import Options
from ._result import Result, from_report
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
    return submit(script, args, call, {}, Event())


async def arun(script: StrPath | None = None, *args: str, **call: Unpack[Call]) -> Result:
    """Like `run`. Cancelling the task kills the job."""
    return await in_thread(lambda cancel: submit(script, args, call, {}, cancel))


def absolute(path: StrPath) -> str:
    """Makes a path absolute, since the child has another working folder. A ~ at its start is the user's home."""
    return os.path.abspath(os.path.expanduser(path))


def raw_block(code: str, language: str) -> dict[str, str]:
    """Returns a block as the program takes it. Code that is not text stays so, for the program to refuse."""
    encoded = base64.b64encode(code.encode(errors="surrogatepass")).decode()
    return {"code": encoded, "language": language.encode(errors="replace").decode()}


@contextmanager
def as_file(data: str | bytes) -> Iterator[str]:
    """Gives the path of a temporary file that holds data."""
    with NamedTemporaryFile(prefix="playpen-") as file:
        file.write(data.encode() if isinstance(data, str) else data)
        file.flush()
        yield file.name


def submit(script: StrPath | None, args: Sequence[str], call: Call, place: Mapping[str, Any], cancel: Event) -> Result:
    call = cast(Call, {k: v for k, v in call.items() if v is not None or k not in Job.__annotations__})
    options = cast(Options, {name: value for name, value in call.items() if name not in Job.__annotations__})
    _options.check(options)
    if (script is None) == ("code" not in call):
        raise TypeError("give either the path of a script or code=, and not both")
    if isinstance(call.get("files"), str):
        raise TypeError(f"files= takes a list; write files=[{call['files']!r}]")
    # The child has another working folder, so every path is made absolute.
    here = os.getcwd()
    params = {**_options.params(options), **place, "dir": here, "args": [os.fspath(arg) for arg in args]}
    params["files"] = [os.path.join(here, os.path.expanduser(path)) for path in call.get("files", ())]
    if "out" in call:
        params["out"] = absolute(call["out"])
    if script is None:
        params["blocks"] = [raw_block(call["code"], call.get("language", "python"))]
    else:
        params |= {"target": absolute(script), "lang": call.get("language", "")}
    with ExitStack() as cleanup:
        if "stdin" in call:
            params["stdin_file"] = cleanup.enter_context(as_file(call["stdin"]))
        return from_report(_child.call("run", params, _options.time_limit(options), cancel))

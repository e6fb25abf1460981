"""What the model reads. internal/mcp/words.go says the same to MCP clients."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ._options import Options
from ._result import Result

MAX_TEXT = 16 << 10
_MAX_NOTES = 4 << 10
_MAX_NAMES = 2 << 10
_CUT = b"\n[playpen: output cut here; print less, or write it to a file]\n"

_STYLES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_ACTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# What a program that ignores the proxy says of the sandbox's network.
_OFFLINE = re.compile("Network is unreachable|Temporary failure in name resolution|Could not resolve host")

CANCELLED = "The run was cancelled."
_ADVICE = {
    "timed_out": "The code was stopped at its time limit ({}). Do less in one block, and save progress to a file.",
    "out_of_memory": "The code was killed at its memory limit ({}). Hold less in memory: work in smaller pieces.",
    "out_of_disk": "The code was killed at its disk limit ({}). Delete files that you do not need, and write less.",
    "cancelled": CANCELLED,
    "lost": "Contact with the machine was lost ({}). The code may have run in part; check before you repeat it.",
}

NOT_APPROVED = "The user did not approve this block, so it did not run. Ask what to change."
GONE = (
    "This block did not run, as the workspace was destroyed: it was removed or idle, or its machine reset. "
    "The next block starts in a new one. Install your packages and write your files again."
)


def failure(error: Exception) -> str:
    return f"Playpen could not run this block: {error}. Changing the code will not help; tell the user."


def not_sent(names: Sequence[str]) -> str:
    return f"Not sent: {_names(names)} (credentials). Only the user can send one, under another name."


def explain(result: Result, options: Options) -> list[str]:
    """Returns what the output alone would not tell the model."""
    notes = []
    if advice := _ADVICE.get(result.state):
        notes.append(advice.format(result.error or result.state))
    elif result.error:
        notes.append(result.error)
    offline = result.exit_code != 0 and _OFFLINE.search(result.stderr + result.stdout)
    if result.denied or (offline and options.get("net") != "internet"):
        targets = ", ".join(d.target for d in result.denied[:5])
        allowed = ", ".join(options.get("allow") or ())
        notes.append(
            f"The sandbox blocks network access{' to ' + targets if targets else ''} on purpose, so trying again "
            f"will not help. Use what is here{' or at ' + allowed if allowed else ''}, or ask the user to allow it."
        )
    notes += [f"Not brought back: {s.path} ({s.reason})" for s in result.skipped[:5]]
    if len(result.skipped) > 5:
        notes.append(f"More files were not brought back; {len(result.skipped)} are listed by `playpen show`.")
    return notes


def compose(output: str, notes: Sequence[str], files: Sequence[str]) -> str:
    """Returns at most MAX_TEXT bytes that are safe to print: the output, the notes, and the files' names."""
    end = _clip("".join(f"[playpen] {note}\n" for note in notes), _MAX_NOTES)
    if files:
        end += _clip(f"[playpen] Files that came back: {_names(files)}\n", _MAX_NAMES)
    text = _clip(output, MAX_TEXT - len(end.encode()) - 1)
    return text + "\n" + end if end and text and not text.endswith("\n") else text + end


def _names(files: Sequence[str]) -> str:
    room = _MAX_NAMES - 100
    for i, name in enumerate(files):
        room -= len(name.encode()) + 2
        if room < 0:
            return ", ".join([*files[:i], f"and {len(files) - i} more"])
    return ", ".join(files)


def _clip(text: str, limit: int) -> str:
    # Frameworks print their messages, so a job must not reach the terminal through them.
    text = _ACTIVE.sub("\ufffd", _STYLES.sub("", text).replace("\r\n", "\n").replace("\r", "\n"))
    if len(data := text.encode()) <= limit:
        return text
    half = (limit - len(_CUT)) // 2
    return (data[:half] + _CUT + data[-half:]).decode(errors="ignore")

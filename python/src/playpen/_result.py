"""What goes into a run, and what it gives back."""

from __future__ import annotations

from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, NamedTuple

EXIT_PLAYPEN = 125
EXIT_CANCELLED = 130


@dataclass(frozen=True)
class Block:
    """Code that is fit to run: `language` is python, bash or sh, and `filename` is inside the workspace."""

    code: str
    language: str
    filename: str


class Answer(NamedTuple):
    """What a model reads about the blocks of one message."""

    exit_code: int
    output: str


@dataclass(frozen=True)
class Output:
    """A file that the job created or changed, and that is now at `path` in `Result.out_dir`."""

    path: str
    size: int
    sha256: str


@dataclass(frozen=True)
class Skipped:
    """A file that was not brought back."""

    path: str
    reason: str


@dataclass(frozen=True)
class Denial:
    """A connection that the network policy stopped."""

    target: str
    message: str


@dataclass(frozen=True)
class Connection:
    """The connections to one server. `seen_by` is "host" or "machine", and says whose word this is."""

    target: str
    count: int
    sent: int
    received: int
    seen_by: str


@dataclass(frozen=True)
class Result:
    """A run as `playpen run --json` reports it. `exit_code` is the job's own, even if a file could not land."""

    id: str
    state: str
    exit_code: int
    machine: str = ""
    error: str = ""
    stdout: str = ""
    stderr: str = ""
    truncated: bool = False
    out_dir: Path | None = None
    outputs: tuple[Output, ...] = ()
    skipped: tuple[Skipped, ...] = ()
    denied: tuple[Denial, ...] = ()
    # Some of `skipped` are outputs that did not fit or could not be read.
    dropped: bool = False
    # What was left out of the input, or changed in it.
    notes: tuple[str, ...] = ()
    # The repr of a cell's last expression.
    value: str | None = None
    # The live workspace has lost processes or variables since the command before. `notes` says which.
    restarted: bool = False
    connections: tuple[Connection, ...] = ()
    # For a model to read about a command or a cell. `advice` says what to do about a limit, a blocked network or a
    # loss. `answer` is at most 16 KiB of the output with that advice, and is safe to print.
    advice: str = field(default="", repr=False)
    answer: str = field(default="", repr=False)

    @property
    def ok(self) -> bool:
        """Whether the job succeeded and Playpen had no error in delivering its outputs."""
        return self.state == "succeeded" and not self.error


def from_report(report: dict[str, Any]) -> Result:
    skipped = tuple(Skipped(s["path"], s["reason"]) for s in report["skipped"])
    missing = {s.path for s in skipped}
    as_reported = Result(**{f.name: report[f.name] for f in fields(Result) if f.name in report})
    return replace(
        as_reported,
        out_dir=Path(report["out_dir"]) if report["out_dir"] else None,
        outputs=tuple(Output(o["path"], o["size"], o["sha256"]) for o in report["outputs"] if o["path"] not in missing),
        skipped=skipped,
        denied=tuple(Denial(d["target"], d["message"]) for d in report["denied"]),
        connections=tuple(Connection(**c) for c in report["connections"]),
        notes=tuple(as_reported.notes),
    )

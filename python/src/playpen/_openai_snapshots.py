"""Makes and restores the tar that the OpenAI Agents SDK keeps of a workspace.

Only the sandbox's own `tar` ever reads one. The host moves its bytes, and looks at nothing but their number.
"""

from __future__ import annotations

import io
import secrets
import shlex
import tempfile
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import IO

from agents.sandbox.session.tar_workspace import shell_tar_exclude_args

from ._errors import Error
from ._workspace import Workspace

MAX_SIZE = 1 << 30
_TIMEOUT = 600


async def save(workspace: Workspace, folder: str, left_out: Iterable[Path]) -> io.IOBase:
    async with _places(workspace) as (here, there):
        command = f"tar {' '.join(shell_tar_exclude_args(left_out))} -C {shlex.quote(folder)} -cf {there} ."
        result = await workspace.aexec(["sh", "-c", command], timeout=_TIMEOUT)
        # Status 1 says only that a file changed while it was read.
        if result.exit_code not in (0, 1):
            raise Error(f"tar failed: {result.answer}")
        _check_size((await workspace.astat(there)).size)
        await workspace.adownload(there, here)
        _check_size(here.stat().st_size)  # The first figure was only the machine's word.
        return here.open("rb")


async def restore(workspace: Workspace, folder: str, archive: IO[bytes]) -> None:
    async with _places(workspace) as (here, there):
        with here.open("wb") as file:
            while piece := archive.read(1 << 20):
                _check_size(file.tell() + len(piece))
                file.write(piece)
        await workspace.aupload(here, there)
        result = await workspace.aexec(["tar", "-C", folder, "-xpf", there], timeout=_TIMEOUT)
        if not result.ok:
            raise Error(f"tar failed: {result.answer}")


@asynccontextmanager
async def _places(workspace: Workspace) -> AsyncIterator[tuple[Path, str]]:
    """Gives a path for a tar on the host and one in the sandbox, and removes both afterwards."""
    there = f"/tmp/playpen-snapshot-{secrets.token_hex(8)}.tar"
    with tempfile.TemporaryDirectory(prefix="playpen-") as folder:
        try:
            yield Path(folder, "snapshot.tar"), there
        finally:
            with suppress(OSError, Error):
                await workspace.adelete(there)


def _check_size(size: int) -> None:
    if size > MAX_SIZE:
        raise Error(f"a snapshot may have {MAX_SIZE >> 20} MiB; delete files, or give snapshot=NoopSnapshotSpec()")

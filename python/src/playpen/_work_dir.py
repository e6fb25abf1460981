"""A folder whose files go to a workspace, and in which its outputs land. The playpen program does the copying."""

from __future__ import annotations

import os
from pathlib import Path

from . import _child
from ._errors import Error
from ._run import StrPath


def make_work_dir(path: StrPath, check: bool = True) -> Path:
    """Makes the folder, and returns its real path. With `check`, the program may refuse it first."""
    folder = Path(os.path.expanduser(path)).resolve()
    if check:
        try:
            _child.call("check_work_dir", {"out": str(folder)}, 30)
        except Error as e:
            raise ValueError(*e.args) from None
    folder.mkdir(parents=True, exist_ok=True)
    return folder

"""What the three adapters have in common."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from ._session import BlockSettings, Session

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


class Adapter:
    def __init__(self, **settings: Unpack[BlockSettings]) -> None:
        self._settings = settings
        self._session = Session(**settings)

    def __deepcopy__(self, memo: object) -> Self:
        # AG2 copies the tools that it is given. The copy must share the workspace that its owner will close.
        return self

    @property
    def work_dir(self) -> Path:
        """Where outputs land."""
        return self._session.work_dir

    @property
    def workspace(self) -> str:
        """The name that `playpen workspaces` shows."""
        return self._session.workspace.name


def missing(module: str, package: str) -> ImportError:
    return ImportError(f"{module} needs the package {package}; install it with `pip install '{package}'`")

"""What the three adapters have in common."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from ._options import with_framework
from ._session import BlockSettings, Session

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


class Adapter:
    # The value of the label `framework` on its runs.
    _framework: ClassVar[str]

    def __init__(self, **settings: Unpack[BlockSettings]) -> None:
        self._settings = settings
        labelled = settings.copy()
        labelled["labels"] = with_framework(settings, self._framework)
        self._session = Session(**labelled)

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

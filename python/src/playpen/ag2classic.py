"""For AutoGen 0.2 and AG2 Classic: `code_execution_config={"executor": Executor()}`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ._adapter import Adapter, missing

try:
    from autogen.coding import CodeBlock, CodeExtractor, CodeResult, MarkdownCodeExtractor
except ImportError as e:
    raise missing(__name__, "autogen") from e

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = ["Executor"]


class Executor(Adapter):
    """Runs blocks in one workspace, which the first block creates and `stop` removes."""

    _framework = "ag2classic"

    @property
    def code_extractor(self) -> CodeExtractor:
        return MarkdownCodeExtractor()

    def execute_code_blocks(self, code_blocks: list[CodeBlock]) -> CodeResult:
        answer = self._session.execute((block.code, block.language) for block in code_blocks)
        return CodeResult(exit_code=answer.exit_code, output=answer.output)

    def stop(self) -> None:
        self._session.close()

    def restart(self) -> None:
        self._session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

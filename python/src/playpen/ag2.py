"""For AG2 1.x: `SandboxCodeTool(Environment())`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ._adapter import Adapter, missing

try:
    from ag2.tools.code import CodeLanguage, CodeRunResult
except ImportError as e:
    raise missing(__name__, "ag2>=1") from e

if TYPE_CHECKING:
    from ag2.context import ConversationContext
    from typing_extensions import Self

__all__ = ["Environment"]


class Environment(Adapter):
    """Runs snippets in one workspace, which the first creates and `aclose` removes."""

    _framework = "ag2"

    @property
    def supported_languages(self) -> tuple[CodeLanguage, ...]:
        return ("python", "bash")

    async def run(
        self, code: str, language: CodeLanguage, *, context: ConversationContext | None = None
    ) -> CodeRunResult:
        answer = await self._session.aexecute([(code, language)])
        return CodeRunResult(output=answer.output, exit_code=answer.exit_code)

    async def aclose(self) -> None:
        await self._session.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

"""For Microsoft AutoGen 0.4 and later: `CodeExecutorAgent("coder", code_executor=Executor())`."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from ._adapter import Adapter, missing

try:
    from autogen_core import CancellationToken, Component
    from autogen_core.code_executor import CodeBlock, CodeExecutor, CodeResult
    from pydantic import BaseModel
except ImportError as e:
    raise missing(__name__, "autogen-core") from e

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = ["Executor", "ExecutorConfig"]


class ExecutorConfig(BaseModel):
    """The Executor's keyword arguments, as `dump_component` saves them."""

    settings: dict[str, Any] = {}


class Executor(Adapter, CodeExecutor, Component[ExecutorConfig]):
    """Runs blocks in one workspace, which the first block creates and `stop` removes."""

    _framework = "autogen"
    component_type = "code_executor"
    component_config_schema = ExecutorConfig
    component_provider_override = "playpen.autogen.Executor"

    async def execute_code_blocks(
        self, code_blocks: list[CodeBlock], cancellation_token: CancellationToken
    ) -> CodeResult:
        blocks = [(block.code, block.language) for block in code_blocks]
        answer = await self._session.aexecute(blocks, cancellation_token.add_callback)
        return CodeResult(exit_code=answer.exit_code, output=answer.output)

    async def start(self) -> None:
        """Has nothing to prepare, since CodeExecutorAgent never calls it."""

    async def stop(self) -> None:
        await self._session.aclose()

    async def restart(self) -> None:
        await self._session.aclose()

    # The first releases of 0.4 have neither of these in the base class.
    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object, **__: object) -> None:
        await self.stop()

    def _to_config(self) -> ExecutorConfig:
        settings: dict[str, Any] = dict(self._settings)
        for name in ("approve", "mock"):
            if callable(settings.get(name)):  # A copy without it would run code unasked.
                raise ValueError(f"an Executor whose {name}= is a function cannot be saved; leave {name}= out")
        if settings.get("work_dir") is not None:
            settings["work_dir"] = os.fspath(settings["work_dir"])
        return ExecutorConfig(settings=settings)

    @classmethod
    def _from_config(cls, config: ExecutorConfig) -> Self:
        return cls(**config.settings)

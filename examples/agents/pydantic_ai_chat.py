"""Pydantic AI: python pydantic_ai_chat.py [MACHINE]. Needs pydantic-ai-slim, and a wheel set for the sandbox:

playpen wheels add --name science pandas matplotlib pytest
"""

import asyncio
from pathlib import Path

from pydantic_ai import Agent, RunContext
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel

import sales
import script
from playpen.pydantic_ai import Backend

REPLIES = iter(
    [
        ToolCallPart("shell", {"command": sales.LOOK}),
        ToolCallPart("write_file", {"path": "plot.py", "text": sales.PROGRAM}),
        ToolCallPart("shell", {"command": sales.RUN}),
        ToolCallPart("write_file", {"path": "plot.py", "text": sales.PROGRAM.replace(sales.MISTAKE, sales.CORRECTION)}),
        ToolCallPart("shell", {"command": sales.RUN}),
        TextPart(sales.ANSWER),
    ]
)
agent = Agent(FunctionModel(lambda messages, info: ModelResponse([next(REPLIES)])))


@agent.tool
async def shell(ctx: RunContext, command: str) -> str:
    """Runs a shell command."""
    result = await ctx.workspace.run(command, shell=True, timeout=120)
    return f"{result.stdout}{result.stderr}exit code {result.exit_code}"


@agent.tool
async def write_file(ctx: RunContext, path: str, text: str) -> str:
    """Writes a text file."""
    await ctx.workspace.write_text(path, text)
    return f"wrote {path}"


async def main():
    async with Backend(**script.WHERE, wheels="science") as backend:
        await backend.write_bytes("/work/sales.csv", sales.CSV)
        result = await agent.run(sales.TASK, workspace=backend)
        plot = await backend.read_bytes("/work/sales.png")
    for message in result.all_messages():
        for part in message.parts:
            if isinstance(part, ToolReturnPart):
                print(part.content)
    print(result.output)
    Path("playpen-out").mkdir(exist_ok=True)
    Path("playpen-out/sales.png").write_bytes(plot)


asyncio.run(main())

"""AG2 1.x: python ag2_chat.py [MACHINE]. Needs ag2."""

import asyncio
import json

from ag2 import Agent
from ag2.events import ToolCallEvent, ToolResultEvent
from ag2.testing import TestConfig
from ag2.tools import SandboxCodeTool

import script
from playpen.ag2 import Environment


async def main():
    calls = [ToolCallEvent("run_code", arguments=json.dumps({"code": c, "language": "python"})) for c in script.BLOCKS]
    async with Environment(**script.WHERE, work_dir="playpen-out/chat") as environment:
        coder = Agent("coder", config=TestConfig(*calls, "TERMINATE"), tools=[SandboxCodeTool(environment)])
        reply = await coder.ask(script.TASK)
        for event in await reply.history.get_events():
            if isinstance(event, ToolResultEvent):
                print(*(part.content for part in event.result.parts))
        print(reply.body)


asyncio.run(main())

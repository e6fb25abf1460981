"""An AG2 agent draws a plot in a sandbox on this computer. Its model is scripted, so it needs no API key."""

import asyncio
import json

from ag2 import Agent
from ag2.events import ToolCallEvent
from ag2.testing import TestConfig
from ag2.tools import SandboxCodeTool

from playpen.ag2 import Environment

STEPS = [
    "sales = {'Jan': 3, 'Feb': 7, 'Mar': 5}",
    "import matplotlib.pyplot as plt\nplt.bar(sales.keys(), sales.values());",
]
calls = [ToolCallEvent("run_code", arguments=json.dumps({"code": code, "language": "python"})) for code in STEPS]
model = TestConfig(*calls, "I have drawn the plot.")


async def main():
    async with Environment(local=True, stateful=True, work_dir="playpen-out/plot") as sandbox:
        agent = Agent("analyst", config=model, tools=[SandboxCodeTool(sandbox)])
        reply = await agent.ask("Plot the sales.")
        print(reply.body)


asyncio.run(main())

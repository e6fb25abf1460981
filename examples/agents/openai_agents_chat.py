"""OpenAI Agents SDK: python openai_agents_chat.py [MACHINE]. Needs openai-agents, and a wheel set named science.

playpen wheels add --name science pandas matplotlib
"""

import asyncio
from pathlib import Path

from agents import RunConfig, Runner
from agents.sandbox import Manifest, SandboxAgent, SandboxRunConfig
from agents.sandbox.entries import File
from agents.testing import ScriptedModel, assistant_message, function_call

import script
from playpen.openai_agents import Client

SALES = b"month,sales\nJan,3\nFeb,7\nMar,5\n"
PROGRAM = """import pandas
table = pandas.read_csv("/workspace/sales.csv")
table.plot.bar(x="month", y="sale").figure.savefig("plot.png")
print("drew", len(table), "bars")
"""
CALLS = [
    ("exec_command", {"cmd": "head -2 sales.csv"}),
    ("exec_command", {"cmd": f"cat > plot.py <<'END'\n{PROGRAM}END\npython plot.py", "yield_time_ms": 30_000}),
    ("exec_command", {"cmd": """sed -i 's/"sale"/"sales"/' plot.py && python plot.py""", "yield_time_ms": 30_000}),
    ("view_image", {"path": "plot.png"}),
]
STEPS = [[function_call(tool, arguments, call_id=f"call-{i}")] for i, (tool, arguments) in enumerate(CALLS)]


async def main():
    agent = SandboxAgent(name="analyst", model=ScriptedModel([*STEPS, [assistant_message("February was the best.")]]))
    client = Client(**script.WHERE, wheels="science")
    session = await client.create(manifest=Manifest(entries={"sales.csv": File(content=SALES)}))
    try:
        await session.start()
        config = RunConfig(sandbox=SandboxRunConfig(session=session), tracing_disabled=True)
        result = await Runner.run(agent, "Plot the sales.", run_config=config)
        plot = await session.read(Path("plot.png"))
    finally:
        await client.delete(session)

    for item in result.new_items:
        if item.type == "tool_call_output_item":
            print(item.output if isinstance(item.output, str) else "(an image)")
    print(result.final_output)
    Path("playpen-out/chat").mkdir(parents=True, exist_ok=True)
    Path("playpen-out/chat/plot.png").write_bytes(plot.read())


asyncio.run(main())

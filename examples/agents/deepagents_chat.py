"""Deep Agents: python deepagents_chat.py [MACHINE]. Needs deepagents, and a wheel set for the sandbox:

playpen wheels add --name science pandas matplotlib pytest
"""

from pathlib import Path

from deepagents import create_deep_agent

import sales
import script
from deepagents_model import call, says
from playpen.deepagents import Sandbox

model = says(
    call("read_file", file_path="/work/sales.csv"),
    call("execute", command=sales.LOOK),
    call("write_file", file_path="/work/plot.py", content=sales.PROGRAM),
    call("execute", command=sales.RUN),
    call("edit_file", file_path="/work/plot.py", old_string=sales.MISTAKE, new_string=sales.CORRECTION),
    call("execute", command=sales.RUN),
    sales.ANSWER,
)

with Sandbox(**script.WHERE, wheels="science") as sandbox:
    sandbox.upload_files([("/work/sales.csv", sales.CSV)])
    agent = create_deep_agent(model, backend=sandbox)
    for message in agent.invoke({"messages": sales.TASK})["messages"]:
        print(message.text)
    [plot] = sandbox.download_files(["/work/sales.png"])

if plot.error:
    raise SystemExit(f"cannot fetch the plot: {plot.error}")
Path("playpen-out").mkdir(exist_ok=True)
Path("playpen-out/sales.png").write_bytes(plot.content)

"""Deep Agents fixes a failing test: python deepagents_fix.py [MACHINE]. Needs what deepagents_chat.py needs, and git.

It makes a small repository in playpen-out/shop, and leaves the workspace shop-fix for you to review.
"""

import subprocess
from pathlib import Path

from deepagents import create_deep_agent

import script
from deepagents_model import call, says
from playpen.deepagents import Sandbox

shop = Path("playpen-out/shop")
if not shop.exists():
    subprocess.run(["git", "init", "--quiet", shop], check=True)
    (shop / ".gitignore").write_text("__pycache__\n.pytest_cache\n")
    (shop / "shop.py").write_text("def total(price, count):\n    return price + count\n")
    (shop / "test_shop.py").write_text("from shop import total\n\n\ndef test_total():\n    assert total(3, 4) == 12\n")

model = says(
    call("execute", command="python3 -B -m pytest -q"),
    call("grep", pattern="def total", path="/work"),
    call("read_file", file_path="/work/shop.py"),
    call("edit_file", file_path="/work/shop.py", old_string="price + count", new_string="price * count"),
    call("execute", command="python3 -B -m pytest -q && git status --short"),
    "The test passes now.",
)

# With a name and no `with` block, the workspace outlasts this program.
sandbox = Sandbox(**script.WHERE, name="shop-fix", source=shop, wheels="science")
agent = create_deep_agent(model, backend=sandbox, system_prompt="The repository is in /work.")
for message in agent.invoke({"messages": "Make the tests pass."})["messages"]:
    print(message.text)

print("Next: playpen diff shop-fix; playpen apply shop-fix; playpen workspaces remove shop-fix")

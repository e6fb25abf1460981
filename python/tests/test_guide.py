"""Runs the Python examples in the docs and the README."""

import json
import re
from pathlib import Path

import pytest
from autogen import ConversableAgent

import rig
from mcp_client import connect, sh

GUIDE = (rig.REPO / "docs/mcp.md").read_text()
EXAMPLES = {
    f"{page.stem}-{i}": example
    for page in sorted((rig.REPO / "docs").rglob("*.md"))
    for i, example in enumerate(re.findall(r"(?ms)^```python\n(.*?)^```", page.read_text()))
}


@pytest.mark.parametrize("example", EXAMPLES.values(), ids=EXAMPLES)
def test_an_example_prints_what_its_comments_say(example, capsys):
    exec(example, {"__name__": "example"})
    printed = capsys.readouterr().out
    promised = re.findall(r"print\(.*  # (.*)", example)
    assert promised
    assert [line for line in promised if line not in printed] == [], printed


@pytest.mark.anyio
async def test_the_mcp_configuration_works(tmp_path):
    [config] = re.findall(r"(?s)```json\n(.*?)```", GUIDE)
    server = json.loads(config.replace("/home/me", str(tmp_path)))["mcpServers"]["playpen"]
    Path("data").mkdir()
    Path("data/f").write_text("given\n")
    assert (server["command"], server["args"][0]) == ("playpen", "mcp")
    async with connect(*server["args"][1:]) as c:
        assert await sh(c, "cat f", files=["f"]) == "given\n"


def test_the_readmes_example_runs_code_on_the_machine():
    [example] = re.findall(r"(?ms)^```python\n(.*?)^```", (rig.REPO / "README.md").read_text())
    names = {}
    exec(example, names)
    config = names["code_execution_config"]
    agent = ConversableAgent("executor", llm_config=False, human_input_mode="NEVER", code_execution_config=config)
    with config["executor"]:
        assert "42" in agent.generate_reply([{"role": "user", "content": "```python\nprint(6 * 7)\n```"}])

"""Runs the Python examples in the reference, and the configuration in the MCP guide."""

import json
import re
from pathlib import Path

import pytest

import rig
from mcp_client import connect, sh

GUIDE = (rig.REPO / "docs/guides/mcp.md").read_text()
EXAMPLES = {
    f"{page.stem}-{i}": example
    for page in sorted((rig.REPO / "docs/reference").rglob("*.md"))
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

"""The official client, on `playpen mcp`."""

import os

from mcp import Client, StdioServerParameters


def connect(*flags, **options):
    return Client(StdioServerParameters(command="playpen", args=["mcp", *flags], env=dict(os.environ)), **options)


async def call(client, tool, **arguments):
    """Returns the text of a call that must succeed."""
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content
    return result.content[0].text


async def refusal(client, tool, **arguments):
    """Returns the text of a call that must fail."""
    result = await client.call_tool(tool, arguments)
    assert result.is_error, result.content
    return result.content[0].text


async def sh(client, code, exit_code=0, **arguments):
    """Returns what follows the line that names the run."""
    first, _, rest = (await call(client, "run_code", code=code, language="sh", **arguments)).partition("\n")
    assert first.endswith(f"exit code {exit_code}"), (first, rest)
    return rest

"""Secrets, host ports and presets, through the package, its adapters and MCP."""

import os
import secrets
import ssl
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from types import SimpleNamespace

import pytest
from autogen.coding import CodeBlock as ClassicBlock
from autogen_core import CancellationToken
from autogen_core.code_executor import CodeBlock, CodeExecutor

import playpen
import rig
from mcp_client import connect, refusal, sh
from playpen import ag2, ag2classic, autogen, deepagents, openai_agents, pydantic_ai, smolagents

pytestmark = pytest.mark.anyio


class WantsTheKey(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"ok\n" if self.headers["X-Api-Key"] == os.environ.get("KEY") else b"wrong key\n")


@pytest.fixture
def api(fleet, monkeypatch):
    """A server that wants $KEY, the settings that let a job use it, and a command that does."""
    monkeypatch.setenv("KEY", "sk-" + secrets.token_hex())
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(fleet / "localhost.pem", fleet / "localhost.key")
    with ThreadingHTTPServer(("127.0.0.1", 0), WantsTheKey) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        Thread(target=server.serve_forever, args=[0.01]).start()
        port = server.server_port
        yield SimpleNamespace(
            port=port,
            settings={"secrets": [f"KEY@localhost:{port}"], "host_ports": [port], "allow": ["@pypi"]},
            command=f'curl -sS -H "X-Api-Key: $KEY" https://localhost:{port}/',
        )
        server.shutdown()


def test_run_takes_the_value_that_the_variable_has_now(api, monkeypatch, tmp_path):
    script = tmp_path / "ask.sh"
    script.write_text(api.command)
    for _ in range(2):  # By the second time, the child that Python keeps has started.
        monkeypatch.setenv("KEY", "sk-" + secrets.token_hex())
        result = playpen.run(script, **api.settings)
        assert result.stdout == "ok\n"
    [connection] = result.connections
    assert (connection.target, connection.count, connection.seen_by) == (f"127.0.0.1:{api.port}", 1, "host")
    assert min(connection.sent, connection.received) > 0
    monkeypatch.delenv("KEY")
    with pytest.raises(playpen.Refused, match=r"\$KEY is not set"):
        playpen.run(script, **api.settings)


def test_each_command_supplies_the_value_anew(api, monkeypatch):
    with playpen.Workspace(live=True, **api.settings) as box:
        assert box.exec(api.command).stdout == "ok\n"
        monkeypatch.setenv("KEY", "sk-" + secrets.token_hex())
        result = box.exec(api.command)
        assert (result.stdout, [c.count for c in result.connections]) == ("ok\n", [1])
        # Only a name that is allowed gets an address, and that is a stand-in from the sandbox itself.
        assert "198.18." in box.cell("import socket; socket.gethostbyname('files.pythonhosted.org')").value
        with pytest.raises(playpen.Refused, match="would give the machine the secret KEY"):
            box.exec("true", env={"KEY": os.environ["KEY"]})


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ({"secrets": "KEY@api.test"}, "takes a list"),
        ({"secrets": {"KEY": "hush-hush"}}, "takes a list"),
        ({"secrets": ["KEY=hush-hush"]}, "secrets=: .* not its value"),
        ({"secrets": ["NOT_TEXT@api.test"]}, "not printable ASCII"),
        ({"host_ports": 11434}, r"host_ports=\[11434\]"),
        ({"host_ports": [0]}, "host_ports=: .* is not a port"),
    ],
)
def test_a_mistake_is_named_and_no_value_is_shown(settings, says, monkeypatch):
    monkeypatch.setenv("NOT_TEXT", "hush-hush\udcff")
    with pytest.raises((TypeError, playpen.Refused), match=says) as raised:
        playpen.Workspace(live=True, **settings).exec("true")
    assert "hush" not in str(raised.value)


async def test_every_adapter_takes_them(api):
    said = {}
    async with autogen.Executor(**api.settings) as executor:
        saved = executor.dump_component()
    assert os.environ["KEY"] not in saved.model_dump_json()
    async with CodeExecutor.load_component(saved.model_dump(mode="json")) as executor:
        result = await executor.execute_code_blocks([CodeBlock(api.command, "sh")], CancellationToken())
        said["autogen"] = result.output
    with ag2classic.Executor(**api.settings) as executor:
        said["ag2classic"] = executor.execute_code_blocks([ClassicBlock(code=api.command, language="sh")]).output
    async with ag2.Environment(**api.settings) as environment:
        said["ag2"] = (await environment.run(api.command, "bash")).output
    with deepagents.Sandbox(**api.settings) as sandbox:
        said["deepagents"] = sandbox.execute(api.command).output
    async with pydantic_ai.Backend(**api.settings) as backend:
        said["pydantic_ai"] = (await backend.run(api.command, shell=True)).stdout
    with smolagents.Executor(**api.settings) as executor:
        said["smolagents"] = executor(f"import subprocess; print(subprocess.getoutput({api.command!r}))").logs
    client = openai_agents.Client(**api.settings)
    async with await client.create() as session:
        said["openai_agents"] = (await session.exec(api.command)).stdout.decode()
    await client.delete(session)
    assert said == dict.fromkeys(said, "ok\n")


async def test_mcp_gives_the_model_the_use_of_a_secret_and_no_way_to_more(api, monkeypatch):
    monkeypatch.setenv("WORD", "ours")
    flags = [f"--secret=KEY@localhost:{api.port}", f"--host-port={api.port}", "--env=WORD", "--env=OTHER=given"]
    async with connect(*flags) as c:
        assert await sh(c, f"echo $WORD $OTHER; {api.command}") == "ours given\nok\n"
        tools = await c.list_tools()
        assert f"--secret=KEY@localhost:{api.port}" in tools.model_dump_json()
        assert os.environ["KEY"] not in tools.model_dump_json() + await sh(c, "env")
        assert all(tool.input_schema["additionalProperties"] is False for tool in tools.tools)
        runs = rig.ask("runs")
        for more in ({"secrets": ["WORD@a.test"]}, {"host_ports": ["1"]}, {"allow": ["@pypi"]}, {"env": {"A": "b"}}):
            assert next(iter(more)) in await refusal(c, "run_code", code="1", **more)
        assert rig.ask("runs") == runs

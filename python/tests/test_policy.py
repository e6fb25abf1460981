"""The network, limits and packages, as a model meets them."""

import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pytest

import rig
from mcp_client import call, connect

HOG = "print('before'); hog = [b'x' * (1 << 20) for _ in range(512)]"


@pytest.fixture
def site():
    """Returns the address of a web server on loopback, and code that fetches its page."""

    class Page(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"the page")

    with ThreadingHTTPServer(("127.0.0.2", 0), Page) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        address = f"127.0.0.2:{server.server_port}"
        yield address, f"import urllib.request as u; print(u.urlopen('http://{address}/').read().decode())"
        server.shutdown()


def test_a_blocked_network_is_explained(session, site):
    address, fetch = site
    exit_code, output = session().execute([(fetch, "python")])
    assert exit_code == 1
    assert f"blocks network access to {address} on purpose" in output
    assert session(allow=[address]).execute([(fetch, "python")]) == (0, "the page\n")


def test_a_memory_limit_is_explained(session):
    exit_code, output = session(memory="64M").execute([(HOG, "python")])
    assert exit_code == 137
    assert output.startswith("before\n[playpen] The code was killed at its memory limit")
    assert "64 MiB" in output


@pytest.mark.anyio
async def test_mcp_applies_and_explains_the_policy(site):
    address, fetch = site
    async with connect("--memory=64M") as c:
        assert f"blocks network access to {address} on purpose" in await call(c, "run_code", code=fetch)
        assert "killed at its memory limit" in await call(c, "run_code", code=HOG)
    async with connect(f"--allow={address}") as c:
        assert "the page" in await call(c, "run_code", code=fetch)


def wheel(folder):
    path = Path(folder, "tiny-1-py3-none-any.whl")
    with zipfile.ZipFile(path, "w") as z:
        z.writestr("tiny.py", "ANSWER = 42")
        z.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
        z.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        z.writestr("tiny-1.dist-info/RECORD", "")
    return path


def test_an_installed_package_lasts_as_long_as_the_workspace(session):
    s, use = session(work_dir="w"), [("import tiny; print(tiny.ANSWER)", "python")]
    installed = s.execute([(f"pip install --no-index {wheel('w').name}", "sh")])
    assert installed.exit_code == 0, installed.output
    assert s.execute(use) == (0, "42\n")
    s.close()
    assert "No module named 'tiny'" in s.execute(use).output


def test_wheels_and_container_reach_the_program(session):
    rig.playpen_cli("wheels", "add", "--name=tiny", "--for=laptop", str(wheel(".")))
    blocks = [("pip install -q tiny", "sh"), ("import tiny; print(tiny.ANSWER)", "python")]
    assert session(wheels="tiny").execute(blocks) == (0, "42\n")
    exit_code, output = session(container="absent").execute(blocks)
    assert exit_code == 125
    assert "absent" in output

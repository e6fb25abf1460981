"""The package as pip delivers it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import rig

OFFLINE = ["-q", "--no-index", "--no-build-isolation", "--no-cache-dir"]


def pip(*args):
    subprocess.run([sys.executable, "-m", "pip", *args, *OFFLINE], check=True)


def wheel():
    pip("wheel", "--wheel-dir=dist", rig.REPO / "python")
    return next(Path("dist").glob("playpen-*-py3-none-any.whl"))


def git_url():
    shutil.copytree(rig.REPO / "python", "repo/python")
    for args in (["init"], ["add", "."], ["-c", "user.name=t", "-c", "user.email=t@a.test", "commit", "-m", "All"]):
        subprocess.run(["git", "-C", "repo", *args], check=True)
    return f"git+{Path('repo').resolve().as_uri()}#subdirectory=python"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_it_installs_and_needs_no_other_package(source):
    pip("install", "--target=site", source())
    assert Path("site/playpen/py.typed").exists()
    program = """
import playpen
print(playpen.run(code="print(6 * 7)").stdout, end="")
for adapter in ("autogen", "ag2classic", "ag2", "openai_agents", "smolagents"):
    try:
        __import__("playpen." + adapter)
    except ImportError as e:
        print(str(e).partition("; ")[2])
"""
    out = subprocess.check_output([sys.executable, "-S", "-c", program], env={**os.environ, "PYTHONPATH": "site"})
    packages = "autogen-core", "autogen", "ag2>=1", "openai-agents>=0.30", "smolagents>=1.26"
    hints = [f"install it with `pip install '{name}'`" for name in packages]
    assert out.decode().splitlines() == ["42", *hints]

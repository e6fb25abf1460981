"""Follows the first tutorial and then the README, by the commands and the code on those pages."""

import os
import re
import subprocess
import sys
import urllib.request
from pathlib import Path

import rig

# These install what the tests already have. test_install.py and `make test-dist` cover installing.
INSTALLING = ("make build", "export PATH=", "python3 -m venv ", "pip install './python[ag2]'")


def blocks(page):
    """Returns the name under which the page says to save each block, its language and its text."""
    pattern = r"(?ms)(?:Save this as `([^`]+)`(?:(?!^```).)*)?^```(\w+)\n(.*?)^```"
    return re.findall(pattern, (rig.REPO / page).read_text())


def fetch(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=rig.PATIENCE) as response:
        return response.read()


def look_at_the_plot():
    """Starts the web page, clicks the top run and loads its picture. It returns what `playpen ui` printed."""
    with subprocess.Popen(["playpen", "ui", "--no-open"], stdout=subprocess.PIPE, text=True) as ui:
        try:
            address = ui.stdout.readline().strip()
            top = re.search(r'href="(runs/\w+)"', fetch(address).decode())[1]
            picture = re.search(r'<img [^>]*src="[./]*(runs/[^"]+)"', fetch(address + top).decode())[1]
            assert fetch(address + picture).startswith(b"\x89PNG")
            return address
        finally:
            ui.terminate()


def type_in(command):
    if command == "playpen ui":
        return look_at_the_plot()
    done = subprocess.run(["sh", "-c", f"exec 2>&1; {command}"], stdout=subprocess.PIPE, text=True, check=False)
    assert done.returncode == 0, done.stdout
    return done.stdout


def follow_script(script):
    for line in script.splitlines():
        if not line.startswith(INSTALLING):
            type_in(line.partition("#")[0].strip())


def follow_transcript(transcript):
    for step in f"\n{transcript}".split("\n$ ")[1:]:
        command, _, shown = step.partition("\n")
        printed = type_in(command).strip()
        assert re.fullmatch(".*".join(map(re.escape, shown.strip().split("…"))), printed), (command, printed)


def test_an_agent_draws_a_plot_that_is_seen_on_the_web_page(monkeypatch, tmp_path_factory):
    # Both pages fill the wheel set that every job gets, so they need a host of their own. They share it to save time.
    folder = tmp_path_factory.mktemp("newcomer")
    monkeypatch.setenv("PLAYPEN_HOME", str(folder / "host"))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    with rig.serving(folder, dict(os.environ)):
        for name, language, text in blocks("docs/tutorials/agent.md"):
            if language == "python":
                Path(name).write_text(text)
            elif language == "sh":
                follow_script(text)
            elif language == "console":
                follow_transcript(text)
        assert Path("plots/figure-1.png").exists()

        Path("examples").symlink_to(rig.REPO / "examples")
        [script] = [text for _, _, text in blocks("README.md") if "playpen ui" in text]
        # The tutorial has fetched these packages already.
        follow_script(script.replace("playpen wheels add matplotlib ", "true "))
        assert Path("playpen-out/plot/figure-1.png").exists()

"""A real host and runner, for the tests and the benchmark."""

import json
import os
import random
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

REPO = Path(__file__).resolve().parents[2]
PATIENCE = 60


def playpen_cli(*args: str) -> str:
    return subprocess.run(["playpen", *args], check=True, stdout=subprocess.PIPE, text=True, timeout=PATIENCE).stdout


def ask(*args: str) -> Any:
    return json.loads(playpen_cli(*args, "--json"))


def eventually(holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not holds():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.03)


def has_printed(text: str) -> bool:
    """Reports whether the newest run has written text."""
    return bool(ask("runs", "--limit=1")) and text in ask("show", "last")["stdout"]


def workspaces() -> list[str]:
    return [w["name"] for w in ask("workspaces")]


def init() -> None:
    """Sets $PLAYPEN_HOME up on two free ports, below those that the kernel hands out."""
    for port in random.sample(range(30000, 32700, 2), 100):
        try:
            with socket.create_server(("127.0.0.1", port)), socket.create_server(("127.0.0.1", port + 1)):
                pass
        except OSError:
            continue
        playpen_cli("init", f"--port={port}")
        return
    raise AssertionError("no free ports")


@contextmanager
def _started(program: str, log: Path, ready: str, env: dict[str, str]) -> Iterator[None]:
    with log.open("w") as stderr, subprocess.Popen([program], stderr=stderr, env=env) as process:
        try:
            eventually(lambda: ready in log.read_text() or process.poll() is not None)
            assert process.poll() is None, log.read_text()
            yield
        finally:
            process.terminate()
            try:
                process.wait(PATIENCE)
            finally:
                process.kill()


def certify_localhost(folder: Path) -> Path:
    """Makes localhost.key and localhost.pem, and returns the second."""
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost"
    command += " -addext subjectAltName=DNS:localhost -keyout localhost.key -out localhost.pem"
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True, timeout=PATIENCE)
    return folder / "localhost.pem"


@contextmanager
def serving(folder: Path, env: dict[str, str]) -> Iterator[None]:
    """Sets the host in $PLAYPEN_HOME up, and runs it with its log in folder."""
    init()
    with _started("playpen-serve", folder / "serve.log", "serving the share", env):
        yield


@contextmanager
def connected(folder: Path, variables: dict[str, str] | None = None) -> Iterator[None]:
    """Runs the host in $PLAYPEN_HOME, and a machine named laptop in folder/laptop."""
    env = {**os.environ, **(variables or {}), "PLAYPEN_RUNNER_HOME": str(folder / "laptop")}
    with ExitStack() as running:
        running.enter_context(serving(folder, env))
        token = playpen_cli("invite", "--token", "laptop").strip()
        subprocess.run(["playpen-runner", "join", token], env=env, check=True, timeout=PATIENCE)
        running.enter_context(_started("playpen-runner", folder / "runner.log", "connected to the host", env))
        yield

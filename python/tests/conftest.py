import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

import rig
from playpen._session import Session


@pytest.fixture(scope="session", autouse=True)
def fleet():
    """The folder of the host and the machine that all tests share."""
    with tempfile.TemporaryDirectory(prefix="playpen é ") as temp, pytest.MonkeyPatch.context() as patch:
        os.chmod(temp, 0o755)
        patch.delenv("PLAYPEN_BIN", raising=False)
        patch.setenv("PATH", str(rig.REPO / "bin"), prepend=os.pathsep)
        patch.setenv("PYTHONPATH", str(rig.REPO / "python/src"))
        patch.setenv("PLAYPEN_HOME", f"{temp}/host")
        patch.setenv("LANGSMITH_TRACING_V2", "false")
        with rig.connected(Path(temp), {"SSL_CERT_FILE": str(rig.certify_localhost(Path(temp)))}):
            yield Path(temp)


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def science(fleet):
    """The name of a wheel set with pandas, matplotlib and pytest."""
    command = ["playpen", "wheels", "add", "--name", "science", "--for", "laptop", "pandas", "matplotlib", "pytest"]
    subprocess.run(command, check=True, timeout=170)
    return "science"


@pytest.fixture
def host_down(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("PLAYPEN_HOME", str(tmp_path_factory.mktemp("down")))
    rig.init()


@pytest.fixture
def wipe(fleet):
    """Takes the machine's workspaces, as a reset does."""
    return lambda: shutil.rmtree(fleet / "laptop/workspaces")


@pytest.fixture
def session():
    """Makes the adapters' core, and closes it after the test."""
    made = []

    def make(**settings):
        made.append(Session(**settings))
        return made[-1]

    yield make
    for s in made:
        s.close()


@pytest.fixture
def anyio_backend():
    return "asyncio"


def pytest_collection_modifyitems(items):
    """Leaves out the inherited tests that a class lists in DESELECTED. A skip would count as a failure."""
    items[:] = [item for item in items if item.name not in getattr(item.cls, "DESELECTED", ())]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _no_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _no_skip((yield))


def _no_skip(report):
    if report.skipped:
        report.outcome, report.longrepr = "failed", "a skipped test counts as a failure"
    return report

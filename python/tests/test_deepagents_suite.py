"""Deep Agents' own conformance suite, unchanged."""

from types import MappingProxyType

import pytest
from deepagents.backends.protocol import ExecuteResponse, FileUploadResponse
from deepagents.backends.sandbox import BaseSandbox
from langchain_tests import integration_tests

import playpen
from playpen.deepagents import Sandbox

pytestmark = pytest.mark.filterwarnings("ignore:Class-scoped fixtures defined as instance methods")

RELATIVE = "The test wants relative paths from glob, and BaseSandbox gives absolute ones."


@pytest.mark.anyio
class TestSandbox(integration_tests.SandboxIntegrationTests):
    # These contradict what Deep Agents' own BaseSandbox does on purpose, and what its tools rely on.
    DESELECTED = MappingProxyType(
        {
            "test_write_existing_file_fails": "The test wants an error, and BaseSandbox overwrites the file.",
            "test_glob_with_directories": "The test wants folders from glob, and BaseSandbox gives only files.",
            "test_glob": RELATIVE,
            "test_glob_basic_pattern": RELATIVE,
            "test_glob_hidden_files_explicitly": RELATIVE,
            "test_glob_with_character_class": RELATIVE,
            "test_glob_with_question_mark": RELATIVE,
        }
    )

    @pytest.fixture(scope="class")
    @classmethod
    def sandbox(cls, fleet):
        with Sandbox(on="laptop") as sandbox:
            yield sandbox


def test_79_of_the_86_tests_are_run():
    tests = {name for name in dir(TestSandbox) if name.startswith("test_")}
    assert (len(tests), len(tests - TestSandbox.DESELECTED.keys())) == (86, 79)


class Bare(BaseSandbox):
    """BaseSandbox with nothing of the adapter's."""

    id = "bare"
    download_files = None

    def __init__(self, workspace):
        self.workspace = workspace

    def execute(self, command, *, timeout=None):
        result = self.workspace.exec(command, merge=True)
        return ExecuteResponse(result.stdout, result.exit_code)

    def upload_files(self, files):
        for path, content in files:
            self.workspace.write(path, content)
        return [FileUploadResponse(path) for path, _ in files]


def test_the_base_class_itself_fails_the_other_seven():
    with playpen.Workspace(on="laptop", live=True) as workspace:
        for name in TestSandbox.DESELECTED:
            with pytest.raises(AssertionError):
                getattr(TestSandbox(), name)(Bare(workspace), f"/tmp/{name}")

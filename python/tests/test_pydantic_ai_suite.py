"""Pydantic AI's own conformance suite, unchanged."""

import asyncio

import pytest
from pydantic_ai.workspaces import conformance

import rig
from playpen.pydantic_ai import Backend


class TestBackend(conformance.WorkspaceBackendSuite):
    @pytest.fixture(scope="class")
    @classmethod
    def backend(cls, fleet):
        backend = Backend(on="laptop")
        yield backend
        asyncio.run(backend.aclose())

    @pytest.fixture
    async def fresh_backend(self):
        made = []

        def make():
            made.append(Backend(on="laptop"))
            return made[-1]

        yield make
        for backend in made:
            await backend.aclose()

    @pytest.fixture
    def attach_backend(self):
        return lambda ref: Backend(name=ref.id)

    @pytest.fixture
    def destroy_environment(self):
        return lambda backend: asyncio.to_thread(rig.playpen_cli, "workspaces", "remove", backend.name)


def test_the_suite_has_48_tests_and_none_is_overridden():
    assert len([name for name in dir(TestBackend) if name.startswith("test_")]) == 48
    assert not [name for name in vars(TestBackend) if name.startswith("test_")]

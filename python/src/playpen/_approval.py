"""Asks the user's `approve` about code before it is signed."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from concurrent.futures import wait
from threading import Event

from ._child import POLL
from ._result import Block

Approver = Callable[[Block], bool | Awaitable[bool]]


def ask(approve: Approver | None, block: Block, cancel: Event, loop: asyncio.AbstractEventLoop | None) -> bool:
    """Returns whether the block may run. An async `approve` runs on loop, which must be another thread's."""
    verdict = True if approve is None else approve(block)
    if not inspect.isawaitable(verdict):
        return verdict is True
    if loop is None:
        if inspect.iscoroutine(verdict):
            verdict.close()
        raise TypeError("this executor is synchronous, so approve= cannot be an async function")
    asked = asyncio.run_coroutine_threadsafe(asyncio.wait_for(verdict, None), loop)
    while not wait([asked], POLL).done:
        if cancel.is_set():
            asked.cancel()
            return False
    return asked.result() is True

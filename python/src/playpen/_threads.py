"""Makes the blocking core awaitable."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import copy_context
from threading import Event, Thread
from typing import TypeVar

from ._child import STOP_TIMEOUT

T = TypeVar("T")


async def in_thread(work: Callable[[Event], T]) -> T:
    """Awaits work. If the task is cancelled, sets work's event and lets it kill its job first."""
    cancel = Event()
    outcome: Future[T] = Future()

    def main() -> None:
        try:
            outcome.set_result(work(cancel))
        except BaseException as e:
            outcome.set_exception(e)

    # The loop's own pool has few threads, and a run may hold one for hours.
    Thread(target=copy_context().run, args=[main], name="playpen", daemon=True).start()
    done = asyncio.wrap_future(outcome)
    try:
        return await asyncio.shield(done)
    except asyncio.CancelledError:
        cancel.set()
        await asyncio.wait([done], timeout=STOP_TIMEOUT + 2)
        raise

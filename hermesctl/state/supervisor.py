"""Keeps long-running tasks alive, each by itself, and knows how they are doing."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from hermesctl.state.errors import Refusal

log = logging.getLogger(__name__)
_LONGEST_WAIT = 120  # keeps Discord well under its 1000 connections a day
_SETTLED = 2  # seconds of running after which a task's last failure is no longer shown


class Supervisor:
    def __init__(self) -> None:
        self.is_daemon = False  # False while a command runs by itself, with no process behind it
        self.states: dict[str, str] = {}  # for /cli-status, by task name
        self._last_problems: dict[str, str] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def keep_running(self, name: str, work: Callable[[], Awaitable[None]]) -> None:
        """Run `work`, and again with backoff whenever it fails."""
        self.spawn(self._retry(name, work))

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run `work` once. Its failure is logged, and it is cancelled at shutdown."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        return task

    def report(self, name: str, state: str, is_problem: bool = False) -> None:
        if self.states.get(name) != state:
            log.log(logging.WARNING if is_problem else logging.INFO, "%s: %s", name, state)
        self.states[name] = state
        if is_problem:
            self._last_problems[name] = state

    def problems(self) -> dict[str, str]:
        return dict(sorted(self.states.items() & self._last_problems.items()))

    async def aclose(self) -> None:
        while self._tasks:
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks)

    def _forget(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("A task failed", exc_info=error)

    async def _retry(self, name: str, work: Callable[[], Awaitable[None]]) -> None:
        wait, failure = 1.0, ""
        while True:
            started = time.monotonic()
            recovered = asyncio.get_running_loop().call_later(_SETTLED, self._clear, name, failure)
            try:
                return await work()
            except Refusal as problem:
                failure = str(problem)
            except Exception as error:
                log.exception("%s failed", name)
                failure = f"failed ({str(error) or type(error).__name__}), trying again"
            finally:
                recovered.cancel()
            self.report(name, failure, is_problem=True)
            wait = 1 if time.monotonic() - started > _LONGEST_WAIT else wait
            await asyncio.sleep(wait)
            wait = min(wait * 2, _LONGEST_WAIT)

    def _clear(self, name: str, failure: str) -> None:
        if self.states.get(name) == failure:
            del self.states[name]

"""Waiting for something that may never come."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress


async def at_most(seconds: float | None, waiting: Awaitable[object]) -> bool:
    """Whether it came in time. None is no limit."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await waiting
        return True
    return False

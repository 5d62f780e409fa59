"""Charts, drawn by a child process."""

import base64
import json

from hermesctl.jobs import processes
from hermesctl.state.errors import Refusal
from hermesctl.state.settings import Settings


async def png(settings: Settings, kind: str, **data: object) -> bytes:
    """`kind` is a function of `drawing`, and `data` its arguments."""
    argv, env = processes.own_module("fleet.drawing", kind), settings.child_environment()
    done = await processes.run(argv, env, timeout=60, stdin=json.dumps(data))
    if done.code:
        raise Refusal(f"The chart could not be drawn: {done.complaint}")
    return base64.b64decode(done.stdout)

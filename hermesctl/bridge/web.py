"""The web app. It listens on loopback only, and that proves nothing about who is calling."""

import asyncio
import errno
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Protocol

from aiohttp import web

from hermesctl.bridge.dashboard.routes import Dashboard
from hermesctl.bridge.guard import IS_PUBLIC
from hermesctl.bridge.v1 import V1
from hermesctl.bridge.webgpu import WebgpuPage
from hermesctl.inference.joining import api_key
from hermesctl.state.addresses import Addresses
from hermesctl.state.errors import Refusal
from hermesctl.state.parts import Parts
from hermesctl.state.settings import General, Settings
from hermesctl.state.supervisor import Supervisor
from hermesctl.state.waiting import at_most


class Routes(Protocol):
    """A part that serves some of the web app. Each checks its own callers."""

    def add_to(self, app: web.Application) -> None: ...


PUBLIC_ROUTES: tuple[type[Routes], ...] = (Dashboard, WebgpuPage)  # on both listeners
ROUTES: tuple[type[Routes], ...] = (V1, *PUBLIC_ROUTES)


def application(parts: Parts, is_public: bool) -> web.Application:
    app = web.Application()
    app[IS_PUBLIC] = is_public
    app.router.add_get("/healthz", _health)
    for routes in PUBLIC_ROUTES if is_public else ROUTES:
        parts.get(routes).add_to(app)
    return app


async def serve(parts: Parts, settings: Settings, supervisor: Supervisor, /) -> None:
    api_key(settings)
    async with _listening(application(parts, False), settings.read(General).port, "PORT"):
        supervisor.states.pop("web", None)
        await asyncio.Future()


async def serve_public(
    parts: Parts, settings: Settings, addresses: Addresses, supervisor: Supervisor, /
) -> None:
    """The second listener, which a tunnel points at. It is up only while the owner wants one."""

    async def until(wanted: bool) -> None:
        while bool(addresses.public or addresses.is_tunnel_wanted) != wanted:
            supervisor.states.pop("public web", None)
            await at_most(2, addresses.changed.wait())  # the settings may have been edited
            addresses.changed.clear()

    while True:
        await until(wanted=True)
        port = settings.read(General).public_port
        async with _listening(application(parts, True), port, "PUBLIC_PORT"):
            addresses.is_listening = True
            try:
                await until(wanted=False)
            finally:
                addresses.is_listening = False


@asynccontextmanager
async def _listening(app: web.Application, port: int, setting: str) -> AsyncIterator[None]:
    # A handler is cancelled when its client leaves.
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.5, handler_cancellation=True)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", port, backlog=1024).start()
        yield
    except OSError as error:
        why = "is taken" if error.errno == errno.EADDRINUSE else f"cannot be used ({error})"
        raise Refusal(f"port {port} {why}. Set HERMESCTL_{setting} to a free one.") from None
    finally:
        await runner.cleanup()


async def _health(_: web.Request) -> web.Response:
    return web.json_response({"ok": True})

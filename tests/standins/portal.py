"""Nous's device-code sign-in, as real Hermes calls it."""

import base64
import json
import time
from contextlib import asynccontextmanager
from types import SimpleNamespace

from aiohttp import web
from aiohttp.test_utils import TestServer

CODE = "WXYZ-1234"


@asynccontextmanager
async def nous_portal(world):
    """The sign-in waits until `is_approved` is set on what this yields."""
    portal = SimpleNamespace(is_approved=False, link="")
    claims = {"exp": time.time() + 86400, "scope": "inference:invoke"}
    token = f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.x"

    async def code(request):
        return web.json_response(
            {"device_code": "d", "user_code": CODE, "expires_in": 120, "interval": 1}
            | {"verification_uri": portal.link, "verification_uri_complete": portal.link}
        )

    async def poll(request):
        if not portal.is_approved:
            return web.json_response({"error": "authorization_pending"}, status=400)
        return web.json_response({"access_token": token, "refresh_token": "r", "expires_in": 86400})

    routes = web.Application()
    routes.add_routes(
        [web.post("/api/oauth/device/code", code), web.post("/api/oauth/token", poll)]
    )
    async with TestServer(routes) as server:
        url = f"http://127.0.0.1:{server.port}"
        portal.link = f"{url}/device"
        world.add_env(HERMES_PORTAL_BASE_URL=url, NOUS_INFERENCE_BASE_URL=f"{url}/v1")
        yield portal

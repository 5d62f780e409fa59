"""Who gets in, on which listener."""

import asyncio
import re
import time
from functools import partial

import aiohttp
import pytest

from hermesctl import app
from hermesctl.bridge import web
from hermesctl.bridge.dashboard.routes import LARGEST_BODY
from hermesctl.bridge.guard import MOST_FAILURES
from hermesctl.state.passes import Holder, Passes
from tests.dashboard.scene import PUBLIC_URL, go_public, listening
from tests.hermes_home import ALPHA_KEY
from tests.standins.fake_telegram import USER_ID

STATUS = {"command": "status"}
NEW_KEY, API_KEY = "fresh-key-for-beta-0002", "key-that-opens-v1-and-nothing-else"
OPEN = {"/healthz", "/", "/static/{name}", "/webgpu/", "/webgpu/{name}"}  # these hold no data
TAKE_LINKS = {"/api/session", "/webgpu/redeem"}
CLOSED = {401, 429}


@pytest.fixture
async def http():
    async with aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar()) as session:
        yield session


async def sign_in(http, url):
    address, link = url.split("/#")
    async with http.post(f"{address}/api/session", json={"link": link}) as response:
        assert response.status == 200
        ((name, cookie),) = response.cookies.items()
        assert cookie["httponly"] and cookie["samesite"] == "Strict" and cookie["max-age"]
        proof = (await response.json())["proof"]
    return {"Cookie": f"{name}={cookie.value}", "Authorization": f"Proof {proof}"}


async def status_of(http, address, headers, path="read", body=STATUS):
    async with http.post(f"{address}/api/{path}", json=body, headers=headers) as response:
        return response.status


async def run(http, address, headers, command, order=None, **arguments):
    async def post(path, body):
        async with http.post(f"{address}/api/{path}", json=body, headers=headers) as response:
            text = await response.text()
            assert NEW_KEY not in text and ALPHA_KEY not in text
            return await response.json()

    call = {"command": command, "arguments": arguments}
    answer = started = await post("run", {"call": call, **(order or {})})
    while not answer.get("reply"):
        answer = await post("wait", {"action": started["action"], "heard": 99})
    return answer["reply"]


async def passes_for(world, purpose):
    """A good credential, an expired one, an expired link and a stranger's credential."""
    owner, stranger = Holder("terminal", 0, "owner"), Holder("telegram", USER_ID + 1, "stranger")
    async with app.assembled(world.env) as parts:
        issue = parts.get(Passes)._issue
        return [
            await issue(purpose, False, owner, 600),
            await issue(purpose, False, owner, -1),
            await issue(purpose, True, owner, -1),
            await issue(purpose, False, stranger, 600),
        ]


def presented(secret, cookie_name):
    """Every way in which some route takes a secret."""
    return [
        {"Cookie": f"{cookie_name}={secret[:20]}", "Authorization": f"Proof {secret[20:]}"},
        {"Authorization": f"Bearer {secret}"},
        {"Sec-WebSocket-Protocol": f"webgpu, {secret}"},
    ]


async def test_every_route_is_closed(world, telegram, http):
    local, public = f"http://127.0.0.1:{world.port}", go_public(world)
    world.env["HERMESCTL_API_KEY"] = API_KEY
    await world.start(telegram)
    await listening(public)
    async with app.assembled(world.env) as parts:
        apps = {local: web.application(parts, False), public: web.application(parts, True)}
    page, *ended_pages = await passes_for(world, "dashboard")
    tab, *ended_tabs = await passes_for(world, "webgpu")
    keys = {"/api/": page, "/webgpu/": tab, "/v1/": API_KEY}  # each opens its own routes only
    signed = [
        telegram.init_data(7).replace("%3A7", f"%3A{USER_ID}"),
        telegram.init_data(auth_date=time.time() - 4000),
        telegram.init_data(USER_ID + 1),
    ]

    async def status(method, url, headers, secret=""):
        body = STATUS | {"link": secret}
        async with http.request(method, url, json=body, headers=headers) as response:
            return response.status

    walked = set()
    for address, application in apps.items():
        name = f"hermesctl{address.rpartition(':')[2]}"
        for route in application.router.routes():
            path = route.resource.canonical
            walked.add((address, path))
            if route.method in ("GET", "HEAD") and path in OPEN:
                continue
            ask = partial(status, route.method, address + re.sub(r"\{\w+\}", "default", path))
            (own,) = (key for prefix, key in keys.items() if prefix in path)
            halves = [dict([each]) for each in presented(page, name)[0].items()]
            for headers in [{}, *halves, *({"Authorization": f"tma {each}"} for each in signed)]:
                assert await ask(headers) in CLOSED, (path, headers)
            for secret in {"0" * 40, *ended_pages, *ended_tabs, *keys.values()} - {own}:
                for headers in presented(secret, name):
                    assert await ask(headers, secret) in CLOSED, (path, headers)
            # The control: its own key gets past the check. No credential buys another.
            statuses = {await ask(headers, own) for headers in presented(own, name)}
            assert bool(statuses - CLOSED) == (path not in TAKE_LINKS), path
    assert {path for _, path in walked} >= OPEN | TAKE_LINKS | {"/webgpu/socket", "/v1/models"}
    assert not any("v1" in path for address, path in walked if address == public)
    good = await sign_in(http, (await world.shell("dashboard")).data["url"])

    # A flood of failures is cut short, and does not lock the owner out.
    statuses = [await status_of(http, public, {}) for _ in range(MOST_FAILURES + 1)]
    assert statuses[-1] == 429
    assert await status_of(http, public, {"Authorization": f"tma {telegram.init_data()}"}) == 200
    assert await status_of(http, local, good) == 200

    ours = PUBLIC_URL.removeprefix("https://")
    for address, headers, wanted in [
        (local, {"Host": "rebound.example"}, 403),
        (local, {"Host": ours}, 403),
        (local, {"Origin": "http://127.0.0.1:1"}, 403),
        (local, {"Origin": "null"}, 403),
        (local, {"Origin": PUBLIC_URL}, 403),
        (public, {"Host": ours, "Origin": "https://other.example"}, 403),
        (public, {"Host": ours, "Origin": PUBLIC_URL}, 200),
    ]:
        headers["Authorization"] = f"tma {telegram.init_data()}"
        assert await status_of(http, address, headers) == wanted, headers
    assert await status_of(http, local, good, body={"command": "x" * LARGEST_BODY}) == 413
    assert await status_of(http, local, good, body=[]) == 400
    async with http.get(local) as response:
        policy = response.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy
    assert "Traceback" not in world.output()


async def test_a_link_works_once_and_unpairing_ends_access(world, telegram, discord, http):
    local = f"http://127.0.0.1:{world.port}"
    assert "not running" in (await world.ctl("dashboard")).text
    world.own_home.joinpath("config.yaml").write_text(f"telegram:\n  users: [{USER_ID}]\n")
    world.env["HERMESCTL_TELEGRAM_USERS"] = ""
    await world.start(telegram, discord)
    await discord.slash("cli-dashboard")
    assert "ssh -N -L" in (await discord.next_message("works once")).text
    await telegram.send_text("/cli-dashboard")
    message = await telegram.next_message("works once")
    assert message.buttons == ("Open a tunnel",)
    url = re.search(r"http\S+", message.text)[0]
    async with http.get(url) as preview:
        assert preview.status == 200
    browser = await sign_in(http, url)
    assert await status_of(http, local, {}, "session", {"link": url.split("#")[1]}) == 401
    both = [browser, {"Authorization": f"tma {telegram.init_data()}"}]
    assert [await status_of(http, local, each) for each in both] == [200, 200]
    assert (await world.shell("unpair", "telegram", str(USER_ID))).code == 0
    assert [await status_of(http, local, each) for each in both] == [401, 401]
    world.own_home.joinpath("config.yaml").write_text(f"telegram:\n  users: [{USER_ID}]\n")
    assert [await status_of(http, local, each) for each in both] == [401, 200]

    browser = await sign_in(http, (await world.shell("dashboard")).data["url"])
    await world.shell("dashboard", "signout")
    assert await status_of(http, local, browser) == 401
    assert not telegram.refused and not discord.refused


async def test_actions_have_the_checks_of_chat(world, telegram, http):
    local, public = f"http://127.0.0.1:{world.port}", go_public(world)
    await world.start(telegram)
    await listening(public)
    owner = {"Authorization": f"tma {telegram.init_data()}"}
    before, key = world.files(), {"key": NEW_KEY}
    refusals = await asyncio.gather(
        run(http, public, owner, "keys add", key, provider="beta"),
        run(http, public, owner, "keys remove", provider="beta"),
        run(http, local, owner, "pair", platform="telegram"),
        run(http, local, owner, "dashboard"),
        run(http, local, owner, "webgpu"),
        run(http, local, owner, "delegate", task="x", file="notes.txt"),
        run(http, local, owner, "delegate", task=f"use {ALPHA_KEY}"),
        run(http, local, owner, "brain switch", provider=["beta"]),
        run(http, local, owner, "brain switch"),
        run(http, local, owner, "brain switch", {"profile": "other"}, provider="beta"),
    )
    causes = ["own address"] * 2 + ["terminal"] * 4 + ["holds a key"] + ["wrong"] * 2 + ["now act"]
    for reply, cause in zip(refusals, causes, strict=True):
        assert not reply["ok"] and cause in reply["blocks"][0]
    switch = {"command": "brain switch", "arguments": {"provider": "beta"}}
    async with http.post(f"{local}/api/read", json=switch, headers=owner) as response:
        assert not (await response.json())["reply"]["ok"]
    assert world.files() == before

    assert (await run(http, local, owner, "keys add", key, provider="beta"))["ok"]
    assert len((await run(http, public, owner, "keys list"))["data"]["accounts"]) == 3
    assert (await run(http, public, owner, "brain switch", provider="beta"))["ok"]
    change = (await world.shell("history")).data["changes"][0]
    assert change["source"] == "dashboard" and str(USER_ID) in change["who"]

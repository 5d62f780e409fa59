import asyncio
import base64
import json
import time

import pytest
from aiohttp import web

from hermesctl.state.files import turn
from tests.hermes_home import BETA_KEY
from tests.world import eventually, free_port


@pytest.mark.parametrize(
    ("mode", "kind", "reset"),
    [
        ("ok", "ok", None),
        ("quota", "hard_quota", 7200),
        ("ratelimit", "rate_limit", 1),
        ("auth", "bad_key", None),
        ("payment", "no_credit", None),
        ("error", "overloaded", None),
        ("errorbody", "overloaded", None),
        ("hang", "overloaded", None),
        ("stall", "overloaded", None),
        ("die", "overloaded", None),
    ],
)
async def test_one_call_through_that_provider_alone(world, provider, mode, kind, reset):
    if mode in ("hang", "stall"):
        world.env["HERMESCTL_PROBE_TIMEOUT"] = "1"
    provider.set("alpha", mode)
    result = await world.ctl("brain", "test", "alpha")
    assert (result.data["kind"], result.data["reset_seconds"]) == (kind, reset)
    assert result.code == (kind != "ok")
    assert [seen.prefix for seen in provider.completions()] == ["alpha"]


async def test_a_cooldown_is_recorded_ranked_and_cleared(world, provider):
    provider.set("alpha", "quota")
    await world.ctl("brain", "test", "all")
    shown = await world.ctl("brain")
    assert "out of quota, back in 2h" in shown.text
    assert [each["name"] for each in shown.data["brains"]] == ["beta", "alpha"]
    provider.set("alpha", "ok")
    await world.ctl("brain", "test")
    assert (await world.ctl("brain")).data["primary"]["rests_until"] is None


async def test_all_probes_at_once(world, provider):
    provider.set("alpha", "hang")
    provider.set("beta", "hang")
    probing = asyncio.create_task(world.ctl("brain", "test", "all"))
    await eventually(lambda: len(provider.completions()) == 2, timeout=15)
    probing.cancel()
    await asyncio.wait([probing])


def write_pool(world, name, *entries):
    (world.home / "auth.json").write_text(
        json.dumps({"version": 1, "credential_pool": {name: entries}})
    )


def pooled(key, **marks):
    return {
        "id": key[-4:],
        "label": key[-4:],
        "auth_type": "api_key",
        "source": "manual",
        "access_token": key,
        **marks,
    }


async def test_pooled_keys_are_tried_as_hermes_would(world, provider):
    write_pool(
        world,
        "custom:beta",
        pooled("pooled-key-0001", priority=0),
        pooled("pooled-key-0002", priority=1),
    )
    provider.set("beta", key_modes={"pooled-key-0001": "quota", BETA_KEY: "auth"})
    assert (await world.ctl("brain", "test", "beta")).data["kind"] == "ok"
    assert [seen.key for seen in provider.completions()] == ["pooled-key-0001", "pooled-key-0002"]


async def test_a_mark_by_hermes_shows_and_a_live_reply_clears_it(world):
    marks = {"last_status": "exhausted", "last_status_at": time.time(), "last_error_code": 429}
    marks["last_error_reason"] = "usage_limit_reached"
    an_hour_ago_in_ms = (time.time() - 3600) * 1000
    write_pool(
        world,
        "custom:alpha",
        pooled("pooled-key-0001", **marks, last_error_reset_at=an_hour_ago_in_ms),
    )
    assert (await world.ctl("brain")).data["primary"]["rests_until"] is None
    write_pool(world, "custom:alpha", pooled("pooled-key-0001", **marks))
    assert "out of quota, back in 1h" in (await world.ctl("brain")).text
    await world.ctl("brain", "test", "alpha")
    assert "exhausted" not in (world.home / "auth.json").read_text()


@pytest.fixture
async def other_protocols():
    """Anthropic's and Codex's APIs, which only Hermes's own clients speak."""
    seen = []

    async def messages(request):
        seen.append(request.headers.get("x-api-key") or request.headers["Authorization"])
        content = [{"type": "text", "text": "OK"}]
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": "m", "type": "message", "role": "assistant", "model": "m", "usage": usage}
        if not (await request.json()).get("stream"):
            return web.json_response(message | {"content": content, "stop_reason": "end_turn"})
        events = [
            {"type": "message_start", "message": message | {"content": []}},
            {"type": "content_block_start", "index": 0, "content_block": content[0]},
            {"type": "message_stop"},
        ]
        text = "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events)
        return web.Response(text=text, content_type="text/event-stream")

    async def responses(request):
        seen.append(request.headers["Authorization"])
        error = {"type": "usage_limit_reached", "message": "Limit.", "resets_in_seconds": 30995}
        return web.json_response({"error": error}, status=429)

    app = web.Application()
    app.router.add_post("/anthropic/v1/messages", messages)
    app.router.add_post("/codex/responses", responses)
    runner, port = web.AppRunner(app), free_port()
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port).start()
    yield f"http://127.0.0.1:{port}", seen
    await runner.cleanup()


async def test_a_key_on_another_protocol_is_probed_through_hermes(world, other_protocols):
    url, seen = other_protocols
    endpoint = {"base_url": f"{url}/anthropic", "api_key": "relay-key-0001", "default_model": "m"}
    world.edit_config(providers=world.config()["providers"] | {"relay": endpoint})
    result = await world.ctl("brain", "test", "relay")
    assert result.data["kind"] == "ok", result.text
    assert seen == ["relay-key-0001"]


def sign_in_to_codex(world, url, expires_in):
    claims = base64.urlsafe_b64encode(json.dumps({"exp": time.time() + expires_in}).encode())
    token = f"header.{claims.decode().rstrip('=')}.signature"
    entry = pooled(
        token, auth_type="oauth", refresh_token="single-use-0001", base_url=f"{url}/codex"
    )
    write_pool(world, "openai-codex", entry | {"source": "manual:device_code"})
    return token


async def test_a_long_use_of_a_sign_in_does_not_hold_up_a_switch(world, other_protocols):
    url, seen = other_protocols
    sign_in_to_codex(world, url, expires_in=86400)
    world.env["HERMESCTL_PROBE_TIMEOUT"] = "0.2"
    world.own_home.mkdir(exist_ok=True)
    async with turn(world.own_home / "sign-in.lock"), asyncio.timeout(5):  # as an eval's task does
        switched = await world.ctl("brain", "codex")
    assert switched.code == 0 and "Unverified, as" in switched.text and not seen


async def test_a_sign_in_is_probed_only_while_no_refresh_is_due(world, provider, other_protocols):
    url, seen = other_protocols
    await world.start_gateway()
    token = sign_in_to_codex(world, url, expires_in=86400)
    result = await world.ctl("brain", "test", "codex")
    assert (result.data["kind"], result.data["reset_seconds"]) == ("hard_quota", 30995), result.text
    assert seen == [f"Bearer {token}"] and not provider.completions()

    sign_in_to_codex(world, url, expires_in=60)
    auth = (world.home / "auth.json").read_bytes()
    switched = await world.ctl("brain", "codex")
    assert switched.code == 0 and "Unverified, as its sign-in is due" in switched.text
    assert "asked the gateway" in (await world.ctl("crons", "run", "morning")).text.lower()
    assert len(seen) == 1 and (world.home / "auth.json").read_bytes() == auth

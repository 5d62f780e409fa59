"""/cli-scan, its live check, and the workers in /cli-status."""

import base64
import json
from datetime import UTC, datetime

from tests.real_workers import equip
from tests.standins.worker_api import Scenario
from tests.world import eventually

TOOL = {"id": "tool", "name": "Tool", "bin": "tool", "run": {}}


async def test_a_bare_path_still_finds_nvm_and_its_own_node(world, machine):
    for version in ("v20.1.0", "v22.9.0", "v22.10.0", "v24.0.0"):
        folder = f".nvm/versions/node/{version}/bin"
        machine.program(f"{folder}/node", f"echo tool {version}")
        machine.program(f"{folder}/tool", "").write_text("#!/usr/bin/env node\n")
    (world.folder / ".nvm/alias").mkdir()
    (world.folder / ".nvm/alias/default").write_text("22\n")
    machine.program(".local/bin/agy", "echo 1.5.0")
    machine.catalog(TOOL)
    found = await machine.scan()
    versions = [found[id]["version"] for id in ("tool", "antigravity", "hermes")]
    assert versions == ["22.10.0", "1.5.0", "0.19.0"]
    assert (found["tool"]["stage"], found["goose"]["stage"]) == ("set up", "catalog")


async def test_a_repeat_scan_starts_only_what_changed(world, machine):
    script = '[ "$1" = status ] && exec test -e ~/token; echo tool 1.{}'
    program = machine.program(".local/bin/tool", script.format(0))
    machine.catalog(TOOL | {"auth": {"cmd": ["tool", "status"], "file": "~/token"}})
    assert (await machine.scan())["tool"]["signed_in"] is False
    assert machine.called() == ["tool --version", "tool status"]
    await machine.scan()
    assert machine.called() == []

    (world.folder / "token").write_text("secret")
    assert (await machine.scan())["tool"]["signed_in"] is True
    assert machine.called() == ["tool status"]
    program.unlink()
    machine.program(".local/bin/tool", script.format(1))
    assert (await machine.scan())["tool"]["version"] == "1.1"
    assert "⚪ tool: not tested" in (await world.ctl("status")).text
    program.unlink()
    assert not (await machine.scan())["tool"]["installed"]
    assert "tool" not in (await world.ctl("status")).text


async def test_a_broken_program_and_a_bad_entry_are_named(world, machine):
    machine.program(".local/bin/tool", "").write_text("#!/usr/bin/env no-such-runtime\n")
    machine.catalog({"id": "half"}, TOOL)
    text = (await world.ctl("scan")).text
    assert "🔴 tool: does not start." in text and "no-such-runtime" in text
    assert "entry 1 (half) is left out" in text and "hermes 0.19.0" in text


async def test_only_an_answer_moves_a_cli_into_the_fleet(world, machine):
    machine.catalog(TOOL)
    machine.program(".local/bin/tool", "echo 'no plugins loaded' >&2")
    silent = await world.ctl("scan", "test", "tool")
    assert silent.code == 1 and "no plugins loaded" in silent.text
    assert (await machine.scan())["tool"]["stage"] == "set up"

    machine.program(".local/bin/tool", "env | grep HERMESCTL_PORT || echo PONG")
    assert "🟢 tool: answered" in (await world.ctl("scan", "test", "TOOL")).text
    assert (await machine.scan())["tool"]["stage"] == "fleet"
    assert "🟢 tool: verified" in (status := await world.ctl("status")).text
    assert "2 runs today" in status.text
    assert "not a worker" in (await world.ctl("scan", "test", "gh")).text


async def test_a_worker_takes_caps_and_routes(world, machine):
    machine.catalog(TOOL)
    machine.program(".local/bin/tool", "echo PONG")
    assert (await world.ctl("limit", "tool", "1")).code == 0
    tested = await world.ctl("scan", "test", "all")
    assert {each["worker"]: each["kind"] for each in tested.data["results"]}["tool"] == "ok"
    assert (await world.ctl("route", "tool", "coding")).code == 0
    assert "at its cap" in (await world.ctl("scan", "test", "tool")).text
    (line,) = [each for each in (await world.ctl("status")).text.splitlines() if "tool:" in each]
    assert line.startswith("🔴") and line.endswith("1 of 1 today")


async def test_real_clis_tell_their_version_sign_in_and_quota(world, machine, worker_api):
    for name in ("claude", "codex"):
        equip(world, name, worker_api.url)
    token = world.env.pop("CLAUDE_CODE_OAUTH_TOKEN")
    found = await machine.scan()
    assert (found["claude"]["version"], found["claude"]["signed_in"]) == ("2.1.358", False)
    assert (found["codex"]["version"], found["codex"]["signed_in"]) == ("0.177.4", False)
    signed_out = await world.ctl("scan", "test", "claude")
    assert signed_out.data["kind"] == "bad_key" and "claude auth login" in signed_out.text

    world.env["CLAUDE_CODE_OAUTH_TOKEN"] = token
    for name in ("claude", "codex"):
        assert (await world.ctl("scan", "test", name)).code == 0
    assert (await world.ctl("status")).text.count("58% of its 5h quota left") == 2
    worker_api.use(Scenario("quota"))
    assert "out of quota, back in 3h" in (await world.ctl("scan", "test", "claude")).text


async def test_hermes_on_a_spent_quota_is_not_waited_for(world, worker_api):
    equip(world, "hermes", worker_api.url)
    worker_api.use(Scenario("quota"))
    assert (await world.ctl("scan", "test", "hermes")).data["kind"] in ("hard_quota", "no_credit")
    assert worker_api.requests[-1]["time"] - worker_api.requests[0]["time"] < 2


async def test_hermes_works_in_the_chosen_profile_and_not_its_active_one(world, worker_api):
    equip(world, "hermes", worker_api.url)
    (world.home / "profiles/other").mkdir(parents=True)
    (world.home / "active_profile").write_text("other")
    world.env["HERMESCTL_HERMES_PROFILE"] = "default"
    result = await world.ctl("scan", "test", "hermes")
    assert result.code == 0 and worker_api.requests, result.text


async def test_codex_tells_its_quota_without_a_model_call(world, machine, worker_api):
    equip(world, "codex", worker_api.url)
    claims = {"exp": 4102444800, "https://api.openai.com/auth": {"chatgpt_plan_type": "plus"}}
    parts = ({"alg": "none"}, claims, "")
    jwt = ".".join(
        base64.urlsafe_b64encode(json.dumps(p).encode()).decode().strip("=") for p in parts
    )
    tokens = {"id_token": jwt, "access_token": jwt, "refresh_token": "dummy", "account_id": "a"}
    auth = {"auth_mode": "chatgpt", "last_refresh": datetime.now(UTC).isoformat(), "tokens": tokens}
    (world.folder / ".codex/auth.json").write_text(json.dumps(auth))
    (world.folder / ".codex/config.toml").write_text(
        f'chatgpt_base_url = "{worker_api.url}/backend-api"\n'
        "analytics.enabled = false\nfeatures.plugins = false\n"
    )
    assert (await machine.scan())["codex"]["signed_in"]
    assert "58% of its 5h quota left" in (await world.ctl("status")).text
    assert not worker_api.requests


async def test_the_ide_is_opened_and_never_asked_for_its_version(world, machine, telegram):
    machine.program(".local/bin/antigravity-ide", "")
    await world.start(telegram)
    await telegram.send_text("/cli-scan")
    assert "antigravity-ide: installed" in (await telegram.next_message("Other tools")).text
    assert machine.called() == []
    await telegram.press("Open Antigravity IDE")
    await telegram.next_message("Started Antigravity IDE")
    assert await eventually(machine.called) == ["antigravity-ide "]
    assert "not an IDE" in (await world.ctl("scan", "open", "codex")).text

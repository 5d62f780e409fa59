import json
import time

import pytest

from hermesctl.fleet.failures import OK
from hermesctl.fleet.health import HealthBook
from tests.ledger.hermes_records import book, session_row


@pytest.fixture
async def workers(world, parts):
    """`amp` and `crush` are installed and verified. `goose` is only installed."""
    folder = world.folder / "bin"
    folder.mkdir()
    world.env["PATH"] += f":{folder}"
    for name in ("amp", "crush", "goose"):
        (folder / name).touch(0o755)
    for name in ("amp", "crush"):
        await parts.get(HealthBook).record(f"worker:{name}", "", OK)


def leave_state(world, state, prefix=""):
    path = world.home / "cli-orchestrator/state.json"
    path.parent.mkdir(exist_ok=True)
    path.write_text(prefix + json.dumps(state))
    return path


async def test_a_new_primary_demotes_the_old_one(world, workers):
    await world.ctl("route", "amp", "Coding", "docs")
    await world.ctl("route", "crush", "coding")
    await world.ctl("route", "crush", "docs,", "code", "review", "--fallback")
    shown = (await world.ctl("routes")).text
    assert "coding: crush CLI → amp CLI" in shown and "docs: amp CLI → crush CLI" in shown
    assert "code review: crush CLI" in shown
    removed = await world.ctl("route", "remove", "crush", "coding")
    assert removed.data["routes"] == {"coding": ["worker:amp"]}


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("amp coding chat", "a worker is not a brain"),
        ("amp image", "needs a media backend"),
        ("goose coding", "has not given a live reply"),
        ("fal image", "is not set up"),
        ("pollinations coding", "only to image"),
        ("crushh coding", "Did you mean crush?"),
    ],
)
async def test_a_route_that_cannot_work_is_refused_whole(world, workers, words, said):
    refused = await world.ctl("route", *words.split())
    assert refused.code == 1 and said in refused.text
    assert (await world.ctl("routes")).data["routes"] == {}


async def test_the_plugins_state_is_imported_once_and_left_alone(world, provider):
    now = time.time()
    book(world.home, [session_row("s", f"{provider.url}/alpha/v1", 1, now - 60, now - 60)])
    state = {
        "limits": {
            "cli:codex": {"hourly": 0, "daily": 50, "monthly": 0, "source": "custom"},
            "codex": {"daily": 7},
            "media:fal": {"daily": "many"},
            "cli:nonesuch": {"daily": 1},
        },
        "usage": {
            "cli:codex": [now - 10, now - 86400],
            "provider:alpha": [now - 3600, now - 59],
            "media:image": [now - 5],
        },
        "routing": [{"intent": "Code Review", "cli": "claude"}],
        "use_case_routes": [
            {"use_case": "coding", "target": "cli:codex", "fallback": "cli:qwen", "enabled": True},
            {"use_case": "docs", "target": "cli:codex", "fallback": "", "enabled": False},
            {"use_case": "chat", "target": "provider:gemini", "fallback": ""},
        ],
        "cooldowns": {
            "beta": {"until": now + 7200, "reason": "quota"},
            "alpha": {"until": now - 1, "reason": "quota"},
        },
    }
    path = leave_state(world, state, prefix="\ufeff")
    before = path.read_bytes()
    for _ in range(2):
        usage = await world.ctl("usage", "week")
        calls = {id: used["calls"] for id, used in usage.data["backends"].items()}
        assert calls == {"worker:codex": 2, "brain:default:custom:alpha": 2}
    assert [(c["backend"], c["cap"]) for c in usage.data["caps"]] == [("worker:codex", 50)]
    assert usage.text.endswith("Resting\nbeta: out of quota, back in 2h")
    assert (await world.ctl("routes")).data["routes"] == {
        "code review": ["worker:claude"],
        "coding": ["worker:codex", "worker:qwen"],
    }
    assert len((await world.ctl("import")).data["left_out"]) == 3
    await world.ctl("limit", "worker:codex", "off")
    assert (await world.ctl("limit")).data["caps"] == [] and path.read_bytes() == before


async def test_a_broken_file_stops_nothing_and_is_imported_once_repaired(world):
    await world.ctl("limit", "worker:amp", "9")
    leave_state(world, {}, prefix="{")
    assert (await world.ctl("brain")).code == 0
    assert "does not parse" in (await world.ctl("import")).text
    leave_state(world, {"limits": {"amp": {"daily": 3}, "crush": {"daily": 4}}})
    assert [each["cap"] for each in (await world.ctl("limit")).data["caps"]] == [9, 4]


@pytest.mark.parametrize(
    ("file", "broken", "mended", "target"),
    [
        ("config.yaml", "media: {backends: {fal: {kind: imag}}}", "", "media:fal"),
        (
            "catalog.json",
            '[{"id": "own"',
            '[{"id": "own", "name": "O", "bin": "o", "run": {}}]',
            "own",
        ),
    ],
)
async def test_a_broken_catalog_puts_the_import_off(world, file, broken, mended, target):
    world.own_home.mkdir(exist_ok=True)
    (world.own_home / file).write_text(broken)
    leave_state(world, {"limits": {target: {"daily": 3}}})
    refused = await world.ctl("import")
    assert refused.code == 1 and file in refused.text
    (world.own_home / file).write_text(mended)
    assert [each["cap"] for each in (await world.ctl("limit")).data["caps"]] == [3]


async def test_the_owner_is_told_what_came_over(world, telegram):
    leave_state(world, {"limits": {"amp": {"daily": 3}}})
    await world.start(telegram)
    assert "Caps for 1 backend" in (await telegram.next_message("Imported from")).text

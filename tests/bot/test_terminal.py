import asyncio
import plistlib
import shutil
import socket
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import aiohttp
import pexpect
import pytest

from hermesctl.jobs.services import Launchd
from tests.standins.fake_telegram import USER_ID
from tests.state.test_database import damage
from tests.world import HERMESCTL, eventually


@pytest.mark.parametrize("running", [False, True])
async def test_exit_codes_and_json_are_the_same_with_and_without_the_process(world, running):
    world.own_home = world.folder / ("a-long-name-" * 10)  # too long for a socket's path
    world.env["HERMESCTL_HOME"] = str(world.own_home)
    if running:
        await world.start()
    assert (await world.shell("status")).data["running"] is running
    assert (await world.shell("brain", "nobody")).code == 1
    assert (await world.shell("brain", "--nonsense")).code == 2
    code, out, _ = await world.run(HERMESCTL, "BRAIN", "beta")
    assert code == 0 and "Undo: hermesctl undo 1" in out and "\x1b" not in out


@pytest.mark.parametrize("running", [False, True])
async def test_a_folder_that_is_gone_stops_only_what_saves_a_file(world, running):
    if running:
        await world.start()
    script = f"mkdir gone; cd gone; rmdir ../gone; exec '{HERMESCTL}'"
    assert "Switched to beta" in (await world.run("sh", "-c", f"{script} brain beta"))[1]
    code, out, _ = await world.run("sh", "-c", f"{script} usage csv")
    assert code == 1 and "Could not save usage-month" in out


@pytest.mark.parametrize(
    "line", ["check", "transcribe", "project add", "ask --image", "skills import", "eval --tasks"]
)
async def test_a_path_that_only_looks_like_a_users_home(world, line):
    refused = await world.ctl(*line.split(), "~nobody-at-all/x")
    assert refused.code == 1 and "~nobody-at-all/x" in refused.text


async def test_the_console_mends_a_damaged_database_and_loses_no_line(world, telegram):
    world.env |= {
        "HERMESCTL_TELEGRAM_TOKEN": telegram.token,
        "HERMESCTL_TELEGRAM_USERS": str(USER_ID),
        "HERMESCTL_TELEGRAM_API_URL": telegram.url,
    }
    pipe = asyncio.subprocess.PIPE
    console = await asyncio.create_subprocess_exec(
        HERMESCTL, env=world.env, cwd=world.folder, stdin=pipe, stdout=pipe
    )
    await telegram.wait_ready(60)
    damage(world.own_home / "state.db", "health")
    await telegram.send_text("/cli-brain")
    await telegram.next_message("Records lost: health.")
    shown = (await console.communicate(b"brain beta\n"))[0].decode()
    assert "Records lost: health." in shown and "Switched to beta" in shown
    assert console.returncode == 0 and [*world.own_home.glob("state.db.damaged-*")]


async def test_it_starts_after_a_crash_that_it_cannot_note(world):
    await world.ctl("status")
    with closing(sqlite3.connect(world.own_home / "state.db", isolation_level=None)) as stored:
        stored.execute("INSERT INTO claims VALUES ('e', 'telegram', '', 1, 'undo', 1e10, 0)")
        code, out, err = await world.run("sh", "-c", f"ulimit -f 0; exec '{HERMESCTL}'")
    assert code == 0 and "alpha (alpha-large)" in out, err


async def test_asking_the_process_imports_next_to_nothing(world):
    await world.start()
    argv = (sys.executable, "-X", "importtime", "-m", "hermesctl", "ask", 'café "😀"\n\\')
    code, out, err = await world.run(*argv)
    imported = {line.rpartition("|")[2].strip() for line in err.splitlines()}
    assert "hermesctl.cli" in imported and not imported & {"asyncio", "msgspec", "typing"}
    assert code == 0 and "reply from alpha" in out
    assert world.provider.completions()[0].body["messages"][-1]["content"] == argv[-1]


async def test_the_process_is_single_serves_health_and_ends_cleanly(world):
    await world.start()
    code, _, err = await world.run(HERMESCTL, "run")
    assert code == 1 and f"already running on {world.own_home} (pid {world.process.pid})" in err
    async with aiohttp.request("GET", f"http://127.0.0.1:{world.port}/healthz") as response:
        assert await response.json() == {"ok": True}
    assert "HERMESCTL_API_KEY=" in (world.own_home / ".env").read_text()
    maps = Path(f"/proc/{world.process.pid}/maps")
    assert not maps.exists() or "numpy" not in maps.read_text()
    assert await world.stop() == 0 and "Traceback" not in world.output()


async def test_a_taken_port_and_a_bad_token_leave_the_rest_up(world, telegram):
    world.env |= {
        "HERMESCTL_TELEGRAM_TOKEN": "1234567890:" + "a" * 35,
        "HERMESCTL_TELEGRAM_API_URL": telegram.url,
    }
    with socket.create_server(("127.0.0.1", world.port)):
        await world.start()
        await eventually(
            lambda: "is taken" in world.output() and "refuses that token" in world.output()
        )
        assert (await world.shell("brain", "beta")).code == 0
        doctor = (await world.shell("doctor")).text
        assert "🔴 web: port" in doctor and "🔴 telegram: Telegram refuses" in doctor
    assert "a" * 35 not in world.output()


async def test_without_hermes_it_starts_and_says_how_to_get_it(world):
    shutil.rmtree(world.home)
    del world.env["HERMESCTL_HERMES_BIN"]
    code, out, _ = await world.run(HERMESCTL, stdin="/cli-help\n")
    assert code == 0 and "github.com/NousResearch/hermes-agent" in out and "/cli-undo:" in out
    assert not world.home.exists()


async def test_first_run_connects_pairs_and_opens_the_console(world, telegram):
    world.env |= {"HERMESCTL_TELEGRAM_API_URL": telegram.url, "TERM": "dumb"}
    screen = pexpect.spawn(
        HERMESCTL,
        env=world.env,
        cwd=world.folder,
        encoding="utf-8",
        timeout=60,
        dimensions=(50, 200),
    )
    seen = []

    async def answer(pattern, line=None):
        await asyncio.to_thread(screen.expect, pattern)
        seen.append(screen.before)
        if line is not None:
            screen.sendline(line)
        return screen.match

    await answer(r"alpha \(alpha-large\)")
    await answer("Connect a chat", "t")
    await answer("Token: ", "1234567890:" + "wrong" * 7)
    await answer("refuses that token")
    await answer("Connect a chat", "")
    await answer("Token: ", telegram.token)
    code = (await answer(r"t\.me/standin_bot\?start=([A-Z2-9]{5}-[A-Z2-9]{5})"))[1]
    await telegram.wait_ready(60)
    await telegram.send_text(f"/start {code}")
    await telegram.next_message("Paired")
    await answer("as a service", "no")
    await answer("hermesctl> ", "/cli-brain")
    await answer(r"\[1\] ⚪ Use beta", "1")
    await answer("Switched to beta", "exit")
    await answer(pexpect.EOF)
    assert screen.wait() == 0 and telegram.token[-12:] not in "".join(seen)
    assert (world.own_home / ".env").stat().st_mode & 0o777 == 0o600
    assert str(USER_ID) in (world.own_home / "config.yaml").read_text()


async def test_a_pairing_code_expires_and_unpairing_is_immediate(world, telegram):
    world.env["HERMESCTL_TELEGRAM_USERS"] = ""
    await world.start(telegram)
    code = (await world.shell("pair", "telegram")).data["code"]
    with sqlite3.connect(world.own_home / "state.db") as database:
        database.execute("UPDATE pairing_codes SET expires_at = expires_at - 601")
    await telegram.send_text(f"/start {code}")
    await telegram.expect_silence(0.5)
    await telegram.send_text((await world.shell("pair", "telegram")).data["code"])
    await telegram.next_message("Paired")
    assert (await world.shell("unpair", "telegram", str(USER_ID))).code == 0
    await telegram.send_text("/cli-status")
    await telegram.expect_silence(0.5)


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd's own checker")
async def test_the_systemd_unit_is_valid_and_holds_no_secret(world):
    manager = world.folder / "bin/systemctl"
    manager.parent.mkdir()
    start = f'"{sys.executable}" -m hermesctl run </dev/null >/dev/null 2>&1 &'
    manager.write_text(f'#!/bin/sh\nif [ "$2" = restart ]; then {start}\nfi\n')
    manager.chmod(0o755)
    shutil.copy(manager, manager.with_name("loginctl"))
    world.env |= {
        "PATH": f"{manager.parent}:/usr/bin:/bin:/odd 100%",
        "HERMESCTL_API_KEY": "ours-alone-0001",
    }

    assert (await world.shell("service", "status")).code == 1
    unit = Path((await world.shell("service", "install")).data["path"])
    assert "KillMode=process" in unit.read_text() and "ours-alone" not in unit.read_text()
    assert "ours-alone-0001" in (world.own_home / ".env").read_text()
    code, _, err = await world.run("systemd-analyze", "verify", unit)
    assert code == 0 and unit.name not in err
    assert (await world.shell("service", "status")).data["active"]
    assert (await world.shell("service", "uninstall")).code == 0 and not unit.exists()


def test_the_launchd_job_leaves_its_children_alone(tmp_path):
    text = Launchd(tmp_path / "hermesctl.plist", {}).definition(["/a & b/python"], {"X": "<1>"})
    job = plistlib.loads(text.encode())
    assert job["AbandonProcessGroup"] and job["KeepAlive"] and job["RunAtLoad"]
    assert (job["ProgramArguments"], job["EnvironmentVariables"]) == (
        ["/a & b/python"],
        {"X": "<1>"},
    )

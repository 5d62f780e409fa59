"""A database that is damaged, full or old does not stand in the way of the rescue."""

import asyncio
import resource
import shutil
import sqlite3
from contextlib import closing

import aiohttp
import psutil
import pytest

from hermesctl.state import database
from tests.crew import hire
from tests.watch.test_rules import failure
from tests.world import HERMESCTL, eventually


async def test_a_damaged_database_is_set_aside_and_the_switch_works(world):
    await world.ctl("status")
    (world.own_home / "state.db").write_bytes(b"not a database" * 1000)
    assert "was damaged" in (await world.ctl("status")).text
    assert (await world.ctl("brain", "beta")).code == 0
    (kept,) = world.own_home.glob("state.db.damaged-*[0-9]")
    assert kept.read_bytes() == b"not a database" * 1000


def damage(path, table):
    """Overwrite a table's first page."""
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        sql = "SELECT rootpage FROM sqlite_master WHERE name = ?"
        [(page,)] = connection.execute(sql, [table])
    with path.open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(b"\xff" * 4096)


async def test_one_damaged_page_costs_only_its_table(world):
    await world.ctl("limit", "alpha", "200")
    damage(world.own_home / "state.db", "health")
    assert "Records lost: health." in (await world.ctl("status")).text
    assert "200" in (await world.ctl("limit")).text


async def test_damage_met_while_running_is_mended_and_told(world, telegram):
    await world.start(telegram)
    await world.shell("limit", "alpha", "200")
    damage(world.own_home / "state.db", "health")
    await telegram.send_text("/cli-brain")
    await telegram.next_message("Records lost: health.")
    await telegram.send_text("/cli-brain beta")
    await telegram.next_message("Switched to beta")
    assert "200" in (await world.shell("limit")).text


async def test_damage_met_inside_a_transaction_is_noted(tmp_path):
    async with database.open_database(tmp_path / "state.db"):
        pass
    damage(tmp_path / "state.db", "passes")
    async with database.open_database(tmp_path / "state.db") as damaged:
        with pytest.raises(sqlite3.DatabaseError):
            await damaged.run_many("DELETE FROM passes WHERE digest = ?", [("a",)])
        assert damaged.watching.found.is_set()


async def test_a_migration_is_preceded_by_a_backup(tmp_path, monkeypatch):
    async with database.open_database(tmp_path / "state.db") as old:
        await old.remember("kept", 1)
    newer = shutil.copytree(database.MIGRATIONS, tmp_path / "migrations")
    (newer / "900_forget.sql").write_text("DELETE FROM memory")
    monkeypatch.setattr(database, "MIGRATIONS", newer)
    async with database.open_database(tmp_path / "state.db") as new:
        assert await new.recall("kept") is None
    with closing(sqlite3.connect(tmp_path / "state.db.before-900")) as backup:
        assert backup.execute("SELECT * FROM memory").fetchall() == [("kept", "1")]


@pytest.mark.skipif(not psutil.LINUX, reason="limits another process's file size")
async def test_when_nothing_can_be_written_the_bot_still_answers_and_says_so(world, telegram):
    await world.start(telegram)
    before = world.files()
    resource.prlimit(world.process.pid, resource.RLIMIT_FSIZE, (0, 0))
    await telegram.send_text("/cli-brain beta --force")
    await telegram.next_message("Nothing was changed")
    await telegram.send_text("/cli-status")
    assert "database: cannot be written" in (await telegram.next_message("Hermes on")).text
    assert world.files() == before


async def test_it_starts_when_nothing_can_be_written(world):
    await world.ctl("status")
    _, out, _ = await world.run("sh", "-c", f"ulimit -f 0; exec '{HERMESCTL}' status")
    assert "alpha (alpha-large)" in out and "Free disk space" in out


@pytest.mark.skipif(not psutil.LINUX, reason="limits another process's file size")
async def test_the_pool_and_probes_go_on_when_nothing_can_be_written(world):
    world.env["HERMESCTL_API_KEY"] = "ours-alone-0001"
    await world.start()
    await world.shell("pool", "add", "alpha")
    resource.prlimit(world.process.pid, resource.RLIMIT_FSIZE, (0, 0))
    assert (await world.shell("brain", "test", "beta")).data["kind"] == "ok"
    url = f"http://127.0.0.1:{world.port}/v1/chat/completions"
    body = {"model": "pool", "messages": [{"role": "user", "content": "hi"}]}
    key = {"Authorization": "Bearer ours-alone-0001"}
    async with aiohttp.request("POST", url, json=body, headers=key) as response:
        assert "reply from alpha" in await response.text()


@pytest.mark.skipif(not psutil.LINUX, reason="limits another process's file size")
async def test_alerts_go_out_when_nothing_can_be_written_and_are_stored_later(world, telegram):
    (log := world.home / "logs/agent.log").parent.mkdir()
    await world.start(telegram)
    usual = resource.prlimit(world.process.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
    log.write_text(failure(world.provider.base_url("alpha")))
    await telegram.next_message("alpha (m) refuses")
    resource.prlimit(world.process.pid, resource.RLIMIT_FSIZE, usual)
    with closing(sqlite3.connect(world.own_home / "state.db")) as stored:
        await eventually(lambda: stored.execute("SELECT * FROM incidents").fetchall())


@pytest.mark.skipif(not psutil.LINUX, reason="limits another process's file size")
async def test_an_answer_that_comes_while_nothing_can_be_written_is_kept(world, telegram):
    ada = await hire(world, "ada", "gate(); answer('the whole answer')")
    await world.start(telegram)
    await telegram.send_text("/cli-delegate think")
    await ada.at_gate()
    usual = resource.prlimit(world.process.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
    ada.open_gate()
    await eventually(lambda: [*world.own_home.glob("jobs/1/runs/*/exit")])
    await asyncio.sleep(1)
    resource.prlimit(world.process.pid, resource.RLIMIT_FSIZE, usual)
    assert "Job 1 done" in (await telegram.next_message("the whole answer")).text
    assert len(ada.calls) == 1

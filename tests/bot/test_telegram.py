import asyncio
import time

import aiohttp
import pytest

from tests.hermes_home import job, write_jobs
from tests.standins.fake_telegram import GROUP_ID, USER_ID
from tests.world import eventually

STRANGER = 666


async def changes(world):
    return len((await world.ctl("history")).data["changes"])


async def settled(telegram):
    """Everything sent before this has been dealt with. Returns what the bot did in answer."""
    await telegram.send_text("/cli-help help")
    await telegram.next_message("List the commands")
    return [event for event in telegram.events if "List the commands" not in event.text]


async def test_strangers_get_nothing(world, telegram):
    await world.start(telegram)
    await telegram.send_text("/cli-brain", chat_id=GROUP_ID)
    shown = await telegram.next_message("Brain on")
    for text in ("/cli-brain beta", "/cli-status", "/start", "ABCDE-FGHJK"):
        await telegram.send_text(text, user_id=STRANGER)
    await telegram.send_text("/cli-brain beta", user_id=STRANGER, chat_id=GROUP_ID)
    await telegram.press("⚪ Use beta", user_id=STRANGER)
    assert await settled(telegram) == [shown] and await changes(world) == 0


async def test_a_button_is_its_owners_and_acts_once(world, telegram, provider):
    world.env["HERMESCTL_TELEGRAM_USERS"] = f"{USER_ID}, 1002"
    await world.start(telegram)
    await telegram.send_text("/cli-brain", chat_id=GROUP_ID)
    await telegram.next_message("Brain on")
    await telegram.press("⚪ Use beta", user_id=1002)
    await telegram.next_event("answer", contains="someone else's")
    await telegram.press("⚪ Use beta", data="made:up")
    await telegram.next_event("answer", contains="expired")

    await world.stop()
    await world.start(telegram)
    await asyncio.gather(telegram.press("⚪ Use beta"), telegram.press("⚪ Use beta"))
    await telegram.next_event("answer", contains="Already done")
    assert "Move 1" not in (await telegram.next_message("Switched to beta")).buttons
    assert len(provider.completions()) == 1

    await telegram.send_text("/cli-brain alpha")
    await telegram.next_message("Switched to alpha")
    await telegram.press("Move 1 pinned cron too")
    await telegram.next_message("Pinned pinned report to alpha (alpha-large)")


async def test_edits_forwards_and_redeliveries_repeat_nothing(world, telegram):
    await world.start(telegram)
    await telegram.send_text("/cli-brain beta")
    id = await telegram.send_text("/cli-undo")  # sent at once, and still run in order
    await telegram.next_message("Undone")
    await telegram.send_text("/cli-brain beta")
    await telegram.next_message("Switched")
    await eventually(lambda: len(telegram.events) == 3 and not telegram.pending)
    original = dict(telegram.messages[id])
    await world.stop(kill=True)

    await world.start(telegram)
    telegram.push_update("message", original)
    await telegram.send_text("/cli-undo", edited=id)
    await telegram.send_text("/cli-undo", forwarded=True)
    assert sum("Undone" in event.text for event in await settled(telegram)) == 1
    assert await changes(world) == 3


@pytest.mark.parametrize("queued", [True, False])
async def test_a_change_that_waited_asks_first(world, telegram, queued):
    if not queued:
        await world.start(telegram)
    await telegram.send_text("/cli-brain beta", date=time.time() - (0 if queued else 7200))
    await telegram.send_text("/cli-status", date=time.time() - 7200)
    if queued:
        await world.start(telegram)
    await telegram.next_message("Hermes on")
    assert "/cli_brain beta" in (await telegram.next_message("Run it now?")).text
    assert await changes(world) == 0
    await telegram.press("Run it now")
    await telegram.next_message("Switched to beta")


async def test_a_command_cut_off_by_a_crash_is_reported_not_repeated(world, telegram, provider):
    provider.set("beta", "hang")
    await world.start(telegram)
    await telegram.send_text("/cli-brain beta")
    await eventually(provider.completions)
    await world.stop(kill=True)
    await world.start(telegram)
    await telegram.next_message("restarted during /cli_brain switch")
    assert len(provider.completions()) == 1


async def test_floods_outages_and_restarts_delay_replies_and_keep_their_order(world, telegram):
    await world.start(telegram)
    telegram.rate_limit(1)
    await telegram.send_text("/cli-brain beta")
    await telegram.send_text("/cli-undo")
    assert "Switched" in (await telegram.next_message()).text
    assert "Undone" in (await telegram.next_message()).text

    telegram.fail_next("sendMessage", 502, "Bad Gateway", times=1000)
    await telegram.send_text("/cli-history")
    await eventually(lambda: any(call.error == "Bad Gateway" for call in telegram.calls))
    await world.stop(kill=True)
    telegram._faults.clear()
    await telegram.stop()  # and it starts with the network down
    await world.start()
    assert "telegram" in (await world.shell("status")).data["parts"]
    await telegram.start()
    await telegram.next_message("Changes on")

    await telegram.outage("drop")
    await telegram.send_text("/cli-status")
    await telegram.restore()
    await telegram.next_message("Hermes on")


async def test_replies_keep_text_as_text_and_long_ones_split_or_become_a_file(world, telegram):
    await world.start(telegram)
    name = "<b>&amp; `x` /cli-undo 😀"
    write_jobs(world.home, [job("1", name)])
    await telegram.send_text("/cli-crons")
    assert name in (await telegram.next_message()).text

    write_jobs(world.home, [job(str(n), f"{name} {n}.") for n in range(80)])
    await telegram.send_text("/cli-crons")
    first, last = await telegram.next_message(), await telegram.next_message(" 79.")
    assert not first.buttons and last.buttons

    write_jobs(world.home, [job(str(n), f"job {n}.") for n in range(2000)])
    await telegram.send_text("/cli-crons")
    await eventually(lambda: telegram.events[-1].file)
    assert b"job 1999." in telegram.events[-1].file.data
    assert not telegram.refused
    assert "cli_brain" in [each["command"] for each in telegram.commands["default"]]


async def test_a_key_is_deleted_and_never_stored(world, telegram):
    key = "sk-or-v1-" + "0a1b2c3d" * 6
    await world.start(telegram)
    for text in (key, f"/cli-brain openrouter {key}"):
        id = await telegram.send_text(text)
        assert "in a terminal" in (await telegram.next_message("I deleted it")).text
        assert id not in telegram.messages
    await world.stop()
    stored = b"".join(p.read_bytes() for p in world.own_home.rglob("*") if p.is_file())
    for secret in (key, telegram.token):
        assert secret.encode() not in stored + world.output().encode()


async def test_a_typo_and_plain_text_get_a_hint(world, telegram):
    await world.start(telegram)
    for text in ("/cli-brian", "/cli brian"):
        await telegram.send_text(text)
        await telegram.next_message("/cli_brain")
    await telegram.send_text("/cli-pair telegram")
    await telegram.next_message("only in a terminal")


async def test_hermes_own_bot_is_refused(world, telegram):
    world.add_env(TELEGRAM_BOT_TOKEN=telegram.token)
    world.env |= {"HERMESCTL_TELEGRAM_API_URL": telegram.url}
    assert (
        "Hermes's own gateway"
        in (await world.shell("connect", "telegram", stdin=telegram.token)).text
    )
    world.env["HERMESCTL_TELEGRAM_TOKEN"] = telegram.token
    await world.start()
    await eventually(lambda: "Hermes's own gateway" in world.output())
    assert not telegram.calls


async def test_a_polling_conflict_is_explained(world, telegram):
    await world.start(telegram)
    rival = f"{telegram.base_url}{telegram.token}/getUpdates?timeout=1"
    async with aiohttp.request("GET", rival):
        await telegram.next_message("Each machine needs its own bot")
    assert "its own bot" in (await world.shell("status")).text


async def test_a_command_that_waited_is_not_offered_without_its_file(world, telegram):
    await telegram.send_photo(b"a screenshot", "/cli-delegate fix this")
    await world.start(telegram)
    asked = await telegram.next_message("while I was away")
    assert "Send it again" in asked.text and not asked.buttons

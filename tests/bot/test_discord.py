import asyncio

import pytest

from hermesctl.bot import discord as adapter
from tests.hermes_home import job, write_jobs
from tests.standins.fake_discord import BOT_ID, FakeDiscord
from tests.world import eventually

STRANGER = 900000000000006666


async def test_strangers_get_no_command_button_or_suggestion(world, discord):
    await world.start(discord=discord)
    await discord.slash("cli-brain", in_guild=True)
    shown = await discord.next_message("Brain on")
    before, discord.ack_deadline = world.files(), 1.5
    await discord.slash("cli-brain", {"provider": "beta"}, user_id=STRANGER, in_guild=True)
    await discord.press("⚪ Use beta", user_id=STRANGER)
    await discord.send_text("/cli-brain beta", user_id=STRANGER)
    with pytest.raises(TimeoutError):
        await discord.autocomplete("cli-brain", "provider", user_id=STRANGER)
    assert [e for e in discord.events if e.kind != "defer"] == [shown] and world.files() == before


async def test_options_verbs_suggestions_and_text_commands(world, discord, provider):
    await world.start(discord=discord)
    offered = await discord.autocomplete("cli-brain", "provider")
    assert {"alpha", "beta", "test", "restart"} <= set(offered)
    assert await discord.autocomplete("cli-brain", "model", "", {"provider": "beta"}) == [
        "beta-large"
    ]
    assert await discord.autocomplete("cli-crons", "arguments", "mor", {"action": "pause"}) == [
        "morning digest"
    ]

    await discord.slash("cli-brain", {"provider": "test", "model": "beta"})
    await discord.next_message("beta (beta-large): answered")
    await discord.slash("cli-brain", {"provider": "beta", "model": "beta-small", "force": True})
    await discord.next_message("Unverified")
    await asyncio.gather(discord.press("Undo"), discord.press("Undo"))
    assert (await discord.next_message("Already done")).ephemeral
    await discord.next_message("Undone")

    await discord.slash("cli-crons", {"action": "pin", "arguments": '"morning digest" beta'})
    await discord.next_message("Pinned morning digest")
    await discord.send_text("/cli-undo", forwarded=True)
    await discord.send_text(f"<@{BOT_ID}> /CLI history", in_guild=True)
    assert "#4" not in (await discord.next_message("Changes on")).text
    assert not discord.refused


async def test_slow_work_is_deferred_and_outlives_its_token(world, discord, provider):
    world.env["HERMESCTL_PROBE_TIMEOUT"] = "3"
    provider.set("beta", "hang")
    discord.token_lifetime = 2.5
    await world.start(discord=discord)
    await discord.acked(await discord.slash("cli-brain", {"provider": "beta"}))
    assert "Switch anyway" in (await discord.next_message("Nothing was changed")).buttons


async def test_limits_and_outages_only_delay(world, discord):
    await world.start(discord=discord)
    discord.rate_limit(1)
    await discord.send_text("/cli-status")
    await discord.next_message("Hermes on")
    discord.fail_next("/messages", 503, times=2)
    await discord.send_text("/cli-history")
    await discord.next_message("Changes on")
    await discord.drop_gateway()
    await discord.send_text("/cli-profile")
    await discord.next_message("Hermes profiles")


async def test_markup_in_names_stays_text_and_long_replies_fit(world, discord):
    await world.start(discord=discord)
    write_jobs(world.home, [job(str(n), f"*{n}* @everyone [x](y) ```") for n in range(40)])
    await discord.slash("cli-crons")
    first = await discord.next_message("Crons on")
    assert r"\*0\* @everyone \[x](y) \`\`\`" in first.text
    assert first.params["allowed_mentions"] == {"parse": []}
    await eventually(lambda: discord.events[-1].buttons)
    assert not discord.refused


async def test_pairing_by_a_code_that_works_once(world, discord):
    world.env["HERMESCTL_DISCORD_USERS"] = ""
    await world.start(discord=discord)
    code = (await world.shell("pair", "discord")).data["code"]
    await discord.send_text(code.lower())
    await discord.next_message("Paired")
    await discord.send_text(code, user_id=STRANGER)
    await discord.send_text("sk-ant-api03-" + "A1" * 20)
    await discord.next_message("I cannot delete it here")
    assert str(STRANGER) not in (world.own_home / "config.yaml").read_text()


def test_the_wait_to_reconnect_stays_short_however_long_the_outage():
    backoff = adapter.discord.client.ExponentialBackoff()
    assert max(backoff.delay() for _ in range(30)) == 15


async def test_an_outage_does_not_flood_the_log(world):
    async with FakeDiscord() as discord:
        await world.start(discord=discord)
    await eventually(lambda: world.output().count("Attempting a reconnect") > 1)
    assert "Traceback" not in world.output()

import json

import pytest

from hermesctl.hermes.changes import Author
from hermesctl.hermes.home import Homes
from hermesctl.hermes.keys import Keys
from tests.hermes_home import ALPHA_KEY
from tests.standins.portal import CODE, nous_portal

SECOND = "sk-standin-alpha-0002"


def pool(world, provider):
    return json.loads((world.home / "auth.json").read_text())["credential_pool"][provider]


async def test_real_hermes_rotates_to_an_added_key(world, provider):
    added = await world.shell("keys", "add", "Alpha", "--label", "work", stdin=f"“{SECOND}”\r\n")
    assert added.data == {"label": "work", "verified": True}, added.text
    assert [seen.key for seen in provider.completions("alpha")] == [SECOND]
    assert [entry["access_token"] for entry in pool(world, "custom:alpha")] == [ALPHA_KEY, SECOND]

    provider.set("alpha", key_modes={ALPHA_KEY: "quota"})
    assert "reply from alpha" in (await world.hermes("-z", "hi"))[1]
    listed = await world.ctl("keys")
    assert "alpha: key (…0001) 🔴 resting" in listed.text and "alpha: work (…0002)\n" in listed.text
    assert (await world.ctl("keys", "reset", "alpha")).code == 0
    assert "🔴" not in (await world.ctl("keys", "alpha")).text

    assert "Name one of: key, work" in (await world.ctl("keys", "remove", "alpha")).text
    assert (await world.ctl("keys", "remove", "alpha", "key")).code == 0
    assert [entry["access_token"] for entry in pool(world, "custom:alpha")] == [SECOND]
    assert ALPHA_KEY not in (world.home / ".env").read_text()


async def test_a_built_in_provider_gets_its_first_key(world, provider):
    world.add_env(DEEPSEEK_BASE_URL=f"{provider.url}/deepseek/v1")
    added = await world.shell("keys", "add", "deepseek", stdin=f"DEEPSEEK_API_KEY={SECOND}")
    assert added.data == {"label": "key-1", "verified": True}, added.text
    assert [entry["access_token"] for entry in pool(world, "deepseek")] == [SECOND]
    assert "🟢 deepseek" in (await world.ctl("brain")).text


async def test_a_refused_key_is_not_saved_and_does_not_mark_the_brain(world, provider):
    provider.set("alpha", key_modes={SECOND: "auth"})
    refused = await world.shell("keys", "add", "alpha", stdin=SECOND)
    assert refused.code == 1 and "refused the key" in refused.text
    assert not (world.home / "auth.json").exists()
    assert "🔴" not in (await world.ctl("brain")).text


@pytest.mark.parametrize(
    ("typed", "said"), [("", "No key"), ("two words", "no key"), (ALPHA_KEY, "already has")]
)
async def test_what_is_no_new_key_changes_nothing(world, typed, said):
    assert said in (await world.shell("keys", "add", "alpha", stdin=typed)).text
    assert not (world.home / "auth.json").exists()


async def test_a_broken_store_is_not_written_over(world):
    (world.home / "auth.json").write_text('{"providers": {"nous": ')
    assert "does not parse" in (await world.shell("keys", "add", "alpha", stdin=SECOND)).text
    assert (world.home / "auth.json").read_text() == '{"providers": {"nous": '


async def test_extra_variables_are_numbered_and_move_up(world, parts):
    keys, home, author = parts.get(Keys), parts.get(Homes).current(), Author("me", "terminal")
    home.env_path.chmod(0o644)
    names = [await keys.add_variable(home, author, "FAL_KEY", f"dummy-{n}") for n in "abc"]
    assert names == ["FAL_KEY", "FAL_KEY_2", "FAL_KEY_3"]
    assert home.env_path.stat().st_mode & 0o777 == 0o600
    await keys.remove_variable(home, author, "FAL_KEY", "FAL_KEY")
    assert home.env_path.read_text().endswith("\nFAL_KEY=dummy-b\nFAL_KEY_2=dummy-c\n")


async def test_a_media_key_is_listed_once_for_all_that_share_it(world):
    assert (await world.shell("keys", "add", "fal", "--force", stdin=SECOND)).data[
        "label"
    ] == "FAL_KEY"
    accounts = (await world.ctl("keys")).data["accounts"]
    assert [each["provider"] for each in accounts] == ["alpha", "beta", "fal"]


async def test_chat_lists_masked_and_cannot_set_or_remove(world, telegram):
    await world.start(telegram)
    await telegram.send_text("/cli-keys")
    listed = await telegram.next_message("Keys on")
    assert "…0001" in listed.text and ALPHA_KEY not in listed.text
    for verb in ("add", "remove"):
        await telegram.send_text(f"/cli-keys {verb} alpha")
        await telegram.next_message("only in a terminal")


async def test_real_hermes_device_code_reaches_the_private_chat(world, telegram):
    async with nous_portal(world) as portal:
        await world.start(telegram)
        await telegram.send_text("/cli-keys signin nous", chat_id=-100123)
        assert (await telegram.next_message("in your private chat", 60)).chat_id == -100123
        invitation = await telegram.next_message(CODE)
        assert invitation.chat_id > 0 and portal.link in invitation.text
        portal.is_approved = True
        await telegram.next_message("Signed in to nous", 60)
    assert "nous: " in (await world.shell("keys")).text

"""Images, video and music, against stand-ins for the services."""

import json
import sqlite3
from contextlib import closing

import av
import pytest

from hermesctl import app
from hermesctl.commands.dispatch import Dispatcher
from hermesctl.commands.registry import Caller
from hermesctl.commands.reply import Call
from tests.media import speech
from tests.media.conftest import next_file
from tests.world import eventually, free_port

PNG = b"\x89PNG\r\n\x1a\n" + bytes(64)
FAL, REPLICATE = "fal-dummy-key-1", "replicate-dummy-key"


@pytest.fixture(autouse=True)
def keys(world, media):
    world.add_env(FAL_KEY=FAL, REPLICATE_API_TOKEN=REPLICATE)
    media.file = PNG


@pytest.fixture
def mp4(media):
    media.file = speech.encoded(speech.noise(1, 0.1), "round video")
    return media.file


async def route(world, media, backend, category, *options):
    assert (await world.ctl("media", "test", backend, "--yes")).code == 0
    assert (await world.ctl("route", backend, category, *options)).code == 0
    media.submissions.clear()


async def test_an_image_needs_no_key_and_the_prompt_stays_text(world, media):
    prompt = "a 100% café/bar? #1 & ../more"
    made = await world.ctl("image", "--wait", prompt)
    assert (world.folder / made.data["files"][0]).read_bytes() == PNG
    world.add_env(POLLINATIONS_API_KEY="pollen-dummy-key")
    await world.ctl("image", "--wait", prompt)
    keyless, keyed = media.submissions
    assert (keyless.service, keyless.what, keyless.authorization) == ("keyless", prompt, "")
    assert (keyed.service, keyed.authorization) == ("keyed", "Bearer pollen-dummy-key")
    assert keyless.body["seed"] != keyed.body["seed"] and keyless.body["private"] == "true"


@pytest.mark.parametrize(
    ("mode", "message"),
    [("page", "a web page"), ("busy", "busy or down")],
)
async def test_a_failure_is_explained_and_spends_nothing(world, media, mode, message):
    media.modes["keyless"] = mode
    failed = await world.ctl("image", "--wait", "a kite")
    assert failed.code == 1 and message in failed.text and "<" not in failed.text
    assert media.services() == ["keyless"]
    await world.ctl("image", "--wait", "a kite")
    assert media.services() == ["keyless"]  # it rests


async def test_a_refusal_without_a_key_links_to_one_which_then_works(world, media):
    media.modes["keyless"] = 402
    for _ in range(2):
        text = (await world.ctl("image", "--wait", "a kite")).text
        assert "Insufficient balance. " in text and "https://enter.pollinations.ai" in text
    world.add_env(POLLINATIONS_API_KEY="pollen-dummy-key")
    assert (await world.ctl("image", "--wait", "a kite")).code == 0


async def test_a_routed_backend_is_first_and_falls_back_when_capped_or_down(world, media):
    await route(world, media, "fal", "image")
    await world.ctl("limit", "fal", "2")
    backends = [(await world.ctl("image", "--wait", "a kite")).data["backend"] for _ in range(2)]
    assert backends == ["fal", "pollinations"]
    assert media.download_keys == [None, None]
    await world.ctl("limit", "fal", "off")
    world.env["HERMESCTL_MEDIA_FAL_URL"] = f"http://127.0.0.1:{free_port()}"
    made = await world.ctl("image", "--wait", "a kite")
    assert made.data["backend"] == "pollinations" and "cannot be reached" in made.text


async def test_the_agent_spends_only_where_the_owner_routed(world, media, mp4):
    async def as_agent(**arguments):
        async with app.assembled(world.env) as parts:
            call = Call("video", {"prompt": "a kite", "wait": True} | arguments)
            return await parts.get(Dispatcher).run(call, Caller("plugin", "Hermes"))

    assert "has not routed it" in (await as_agent()).blocks[0]
    assert "has not routed it" in (await as_agent(backend="veo")).blocks[0]
    assert not media.submissions
    await route(world, media, "runway", "video")
    assert (await as_agent()).data["backend"] == "runway"
    assert media.submissions[0].what == "runwayml/gen-4.5"


@pytest.mark.parametrize("mode", ["drop", "page"])
async def test_an_unknown_outcome_stops_everything(world, media, mode):
    await route(world, media, "fal", "image")
    media.modes["fal"] = mode
    failed = await world.ctl("image", "--wait", "a kite")
    assert failed.data["outcome"] == "unknown" and "not sent again" in failed.text
    assert media.services() == ["fal"]


async def test_a_spent_key_gives_way_to_the_next_and_polling_outlasts_errors(world, media, mp4):
    world.add_env(FAL_KEY_2="fal-dummy-key-2")
    media.spent_keys, media.flaky_looks = {FAL}, 2
    assert (await world.ctl("video", "--wait", "a kite")).code == 0
    assert [s.authorization for s in media.submissions] == [f"Key {FAL}", "Key fal-dummy-key-2"]


async def test_music_is_held_to_its_range_and_arrives_as_mp3(world, media):
    media.file = speech.encoded(speech.noise(2, 0.1), "wav")
    made = await world.ctl("music", "--wait", "--seconds", "90", "calm piano")
    assert media.submissions[0].what.startswith("671ac645")
    assert media.submissions[0].body["duration"] == 30
    with av.open(made.data["path"]) as file:
        assert file.format.name == "mp3" and 1.9 < file.duration / av.time_base < 2.3
    media.modes["replicate"] = "fail"
    assert "CUDA out of memory" in (await world.ctl("music", "--wait", "piano")).text


async def test_the_owner_adds_a_backend_with_a_line(world, media):
    line = {"kind": "image", "host": "openai", "url": f"{media.url}/openai/v1", "model": "m"}
    world.own_home.mkdir()
    config = world.own_home / "config.yaml"
    config.write_text(json.dumps({"media": {"backends": {"Mine": line | {"key": "FAL_KEY"}}}}))
    asked = await world.ctl("media", "test", "mine")
    assert "costs money" in asked.text and not media.submissions
    assert "mine works" in (await world.ctl("media", "test", "mine", "--yes")).text
    config.write_text(json.dumps({"media": {"backends": {"mine": line | {"modle": "m"}}}}))
    assert "media.backends.mine is not valid" in (await world.ctl("media")).text


async def test_a_restart_follows_a_receipt_and_never_resends(world, media, telegram, mp4):
    media.modes = {"fal": "pending", "replicate": "hang"}
    await world.start(telegram)
    await telegram.send_text("/cli-video a kite")
    await telegram.send_text("/cli-music calm piano")
    await eventually(lambda: media.looks and len(media.submissions) == 2)
    await world.stop(kill=True)
    await world.start(telegram)
    assert "not sent again" in (await telegram.next_message("outcome is unknown")).text
    media.modes.clear()
    await telegram.next_message("Video by fal-video")
    video = await next_file(telegram)
    assert (video.media, video.file.data) == ("video", mp4)
    assert sorted(media.services()) == ["fal", "replicate"]

    media.modes["fal"], media.looks = "pending", 0
    await telegram.send_text("/cli-video another kite")
    progress = await telegram.next_message("another kite")
    await eventually(lambda: media.looks)
    await telegram.press("Cancel", message_id=progress.message_id)
    await telegram.next_message("told to stop")
    assert media.cancelled == ["3"] and not telegram.refused


async def test_discord_offers_a_paid_backend_and_explains_a_large_file(world, media, discord):
    media.modes["keyless"], media.file = "busy", PNG + bytes(11 << 20)
    await world.start(discord=discord)
    await discord.send_text("/cli-image --shape portrait a kite")
    await discord.next_message("made no image")
    await discord.press("Try fal (paid)")
    told = await discord.next_message("too large to send")
    assert "image-2.png" in told.text and f"{media.url}/fal/file" in told.text
    with closing(sqlite3.connect(world.own_home / "state.db")) as stored:
        assert ["portrait" in spec for (spec,) in stored.execute("SELECT spec FROM jobs")] == [1, 1]
    assert not discord.refused


async def test_the_catalog_tells_the_truth_about_real_hermes(world, media):
    listed = (await world.ctl("media")).data["backends"]
    assert len(listed) == 34
    assert [each["name"] for each in listed if not (each["get_key"] or each["free"])] == ["sora"]
    assert "only a stored key" in (await world.ctl("media", "test", "suno")).text
    assert "has no key" in (await world.ctl("media", "select", "krea")).text
    world.add_env(**{b["key_variable"]: "a-dummy-key" for b in listed if b["key_variable"]})
    world.edit_config(image_gen={"provider": "other", "model": "the-other's"})
    before, chosen = world.config_path.read_bytes(), []
    for each in filter(lambda each: "hermes" in each["called_by"], listed):
        assert (await world.ctl("media", "select", each["name"])).code == 0
        chosen.append({name: block for name, block in world.config().items() if name in KNOWN})
    assert "model" not in world.config()["image_gen"]
    report = ", ".join(f"{name!r}: {names}" for name, names in KNOWN.items())
    script = "\n".join(
        [
            "from hermes_cli.plugins import _ensure_plugins_discovered as load; load()",
            "from agent import image_gen_registry as images, video_gen_registry as videos",
            "from tools import tts_tool, transcription_tools",
            f"import json; print(json.dumps({{{report}}}))",
        ]
    )
    known = json.loads((await world.hermes_python(script)).splitlines()[-1])
    assert len(chosen[-1]) == 4
    assert all(block["provider"] in known[name] for c in chosen for name, block in c.items())
    for _ in chosen:
        await world.ctl("undo")
    assert world.config_path.read_bytes() == before


KNOWN = {
    "image_gen": "[each.name for each in images.list_providers()]",
    "video_gen": "[each.name for each in videos.list_providers()]",
    "tts": "list(tts_tool.BUILTIN_TTS_PROVIDERS)",
    "stt": "list(transcription_tools.BUILTIN_STT_PROVIDERS)",
}


async def test_a_wrong_shape_is_told_the_right_ones(world):
    refused = await world.ctl("image", "--shape", "wide", "a kite")
    assert refused.code == 2 and "portrait" in refused.text.partition("\n")[0]


async def test_an_option_after_the_prompt_is_not_made_into_a_picture(world):
    refused = await world.ctl("image", "a", "kite", "--shape", "portrait")
    assert refused.code == 2 and "Put --shape before the prompt" in refused.text

import json
import shutil

import openai
import pytest

from hermesctl.hermes.brains import Brain
from hermesctl.inference.endpoints import bills_per_token, chat_root
from tests.hermes_home import UNPINNED_JOB, job, write_jobs
from tests.pool.rig import KEY, user


def names(result):
    return [member["id"] for member in result.data["members"]]


async def test_the_switch_keeps_real_brains_behind_it_and_undoes(world):
    before, env = world.files()[0], (world.home / ".env").read_bytes()
    world.env["HERMESCTL_API_KEY"] = KEY
    done = await world.ctl("brain", "pool")
    assert names(done) == ["alpha/alpha-large", "beta/beta-large"]
    assert "only while hermesctl runs" in done.text
    config = world.config()
    assert config["model"] == {"provider": "custom:pool", "default": "pool"}
    assert [e["provider"] for e in config["fallback_providers"]] == ["custom:alpha", "custom:beta"]
    assert KEY not in world.config_path.read_text() and KEY in (world.home / ".env").read_text()
    assert world.jobs()[UNPINNED_JOB]["model_snapshot"] == "pool"
    again = await world.ctl("brain", "pool")
    assert (again.data["change"], names(again)) == (None, names(done))
    await world.ctl("undo")
    assert (world.files()[0], (world.home / ".env").read_bytes()) == (before, env)


async def test_a_subscription_primary_is_offered_the_pool_as_fallback(world):
    world.add_env(COPILOT_GITHUB_TOKEN="gho_dummy")
    world.edit_config(model={"provider": "copilot", "default": "gpt-5.4"})
    before = world.files()
    offer = await world.ctl("brain", "pool")
    assert offer.code == 1 and "would stop answering first" in offer.text
    assert world.files() == before
    assert names(await world.ctl("brain", "pool", "--fallback")) == ["beta/beta-large"]
    assert world.config()["model"]["provider"] == "copilot"
    assert [e["model"] for e in world.config()["fallback_providers"]] == ["pool", "beta-large"]
    assert "Hermes's alone" in (await world.ctl("pool", "add", "copilot")).text
    await world.ctl("brain", "pool", "--force")
    assert [e["model"] for e in world.config()["fallback_providers"]] == ["gpt-5.4", "beta-large"]


async def test_switching_anyway_keeps_the_time_that_was_asked_for(world, telegram):
    world.add_env(COPILOT_GITHUB_TOKEN="gho_dummy")
    world.edit_config(model={"provider": "copilot", "default": "gpt-5.4"})
    await world.start(telegram)
    await telegram.send_text("/cli-brain pool --for 2h")
    await telegram.next_message("would stop answering first")
    await telegram.press("Switch anyway")
    assert "Back to copilot" in (await telegram.next_message("Switched to the pool")).text


async def test_brain_says_when_the_pool_is_off_or_has_moved(world):
    world.edit_config(model_routing={"coding": "coder"})
    assert "/cli-brain pool" in (await world.ctl("brain")).text.replace("hermesctl ", "/cli-")
    await world.ctl("brain", "pool")
    world.env["HERMESCTL_PORT"] = "1234"
    assert "port or key has changed" in (await world.ctl("brain")).text
    await world.ctl("brain", "pool")
    assert "has changed" not in (await world.ctl("brain")).text


async def test_members_are_edited_live(rig):
    rig.world.add_env(DEEPSEEK_API_KEY="dummy-key", DEEPSEEK_BASE_URL=rig.provider.base_url("ds"))
    assert "3. ⚪ deepseek (chat), paid" in (await rig.ctl("pool", "add", "DeepSeek", "chat")).text
    assert names(await rig.ctl("pool", "move", "3", "1"))[0] == "deepseek/chat"
    assert await rig.ask() == "reply from ds model chat"
    assert "pool itself" in (await rig.ctl("pool", "add", "pool")).text
    assert (await rig.ctl("pool", "move", "beta", "9")).code == 2
    await rig.ctl("pool", "remove", "deepseek")
    assert names(await rig.ctl("pool", "remove", "Alpha.")) == ["beta/beta-large"]
    assert "last member" in (await rig.ctl("pool", "remove", "beta")).text
    rig.world.config_path.write_text("broken: [")
    assert await rig.ask() == "reply from beta model beta-large"


async def test_models_are_listed_and_can_be_named(rig):
    listed = {model.id: model.context_length async for model in rig.client.models.list()}
    members = dict.fromkeys(["pool", "alpha/alpha-large", "beta/beta-large"], 131_072)
    assert listed == members | {"local": 65_536, "webgpu": 65_536}
    assert await rig.ask(model="beta/vendor/small") == "reply from beta model vendor/small"
    with pytest.raises(openai.NotFoundError, match="Did you mean beta"):
        await rig.ask(model="betta/x")
    rig.provider.set("beta", "quota")
    with pytest.raises(openai.RateLimitError):
        await rig.ask(model="beta/beta-large")


async def test_a_cron_pinned_to_a_bare_model_keeps_its_provider(rig):
    write_jobs(rig.world.home, [job("d4", "cheap", model="beta/cheap")])
    assert await rig.ask(model="beta/cheap") == "reply from alpha model beta/cheap"


async def test_each_profile_has_its_own_members(rig):
    work = rig.world.home / "profiles/work"
    work.mkdir(parents=True)
    shutil.copy(rig.world.home / ".env", work)
    (work / "config.yaml").write_bytes(rig.before)
    await rig.ctl("profile", "work")
    await rig.ctl("brain", "pool")
    await rig.ctl("pool", "remove", "alpha")
    url = rig.url.replace("/v1", "/p/work/v1")
    assert url in (work / "config.yaml").read_text()
    body = {"model": "pool", "messages": [user("hi")]}
    async with rig.http.post(f"{url}/chat/completions", json=body) as response:
        assert "reply from beta" in await response.text()
    assert "alpha" in await rig.ask()


@pytest.mark.parametrize(
    ("url", "model", "paid"),
    [
        ("https://openrouter.ai/api/v1", "vendor/model:free", False),
        ("https://openrouter.ai/api/v1", "vendor/model", True),
        ("https://api.groq.com/openai/v1", "m", False),
        ("https://llm.example.com/v1", "m", True),
        ("http://192.168.1.5:8080/v1", "m", False),
    ],
)
def test_an_unknown_host_is_taken_to_bill(url, model, paid):
    assert bills_per_token(Brain("custom:x", "x", base_url=url), model) == paid


def test_brains_with_another_protocol_use_their_chat_endpoint():
    def root(id, url):
        return chat_root(Brain(id, id, base_url=url))

    assert root("anthropic", "https://api.anthropic.com") == "https://api.anthropic.com/v1"
    assert root("minimax", "https://api.minimax.io/anthropic") == "https://api.minimax.io/v1"
    assert root("bedrock", "https://bedrock-runtime.us-east-1.amazonaws.com") == ""


async def test_testing_the_pool_counts_one_call(rig):
    assert (await rig.ctl("brain", "test", "pool")).data["kind"] == "ok"
    assert (rig.usage("pool").calls, rig.usage("alpha").calls) == (0, 1)


async def test_each_key_goes_only_to_its_own_address(rig):
    keys, url = {"quota": "nvapi-dummy-0001", "variable": "nvapi-dummy-0002"}, rig.provider.base_url
    entry = {"source": "manual", "access_token": keys["quota"], "base_url": url("quota")}
    (rig.world.home / "auth.json").write_text(json.dumps({"credential_pool": {"nvidia": [entry]}}))
    rig.world.add_env(NVIDIA_API_KEY=keys["variable"], NVIDIA_BASE_URL=url("variable"))
    assert await rig.ask(model="nvidia/m")
    assert {(seen.prefix, seen.key) for seen in rig.provider.requests if "nvapi" in seen.key} == {
        *keys.items()
    }


async def test_status_says_how_the_last_request_went(rig):
    await rig.ask(user([{"type": "text", "text": "hi"}, {"type": "file", "text": None}]))
    await rig.ask(model="beta/beta-large")
    assert "🟢 Pool: alpha/alpha-large answered just now" in (await rig.ctl("status")).text
    for name in ("alpha", "beta"):
        rig.provider.set(name, "quota")
    with pytest.raises(openai.RateLimitError):
        await rig.ask()
    assert "🔴 Pool: no answer just now" in (await rig.ctl("status")).text
    await rig.ctl("undo")
    assert "Pool" not in (await rig.ctl("status")).text


async def test_a_category_that_is_only_a_name_is_pointed_out(rig):
    assert "examples" not in (await rig.ctl("route", "beta", "recipes")).text
    assert "model_routing.bees.examples" in (await rig.ctl("route", "beta", "bees")).text

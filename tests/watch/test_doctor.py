"""Each of the doctor's findings appears with a fix, and is gone once the fix is applied."""

import asyncio
from datetime import UTC, datetime
from functools import partial

import pytest

from hermesctl import app
from hermesctl.hermes.good_config import GoodConfigs
from hermesctl.hermes.home import Homes
from hermesctl.state.files import locked
from tests.hermes_home import PINNED_JOB, write_jobs


def failed_cron(world):
    jobs = world.jobs()
    jobs[PINNED_JOB] |= {"last_status": "error", "last_error": "No."}
    jobs[PINNED_JOB]["last_run_at"] = datetime.now(UTC).isoformat()
    write_jobs(world.home, list(jobs.values()))


def config(**changes):
    return lambda world: world.edit_config(**changes)


def chain(provider):
    return config(fallback_providers=[{"provider": provider, "model": "m"}])


@pytest.mark.parametrize(
    ("cause", "said", "fix", "command"),
    [
        (config(model={}), "no brain set", "Pick a brain", "brain beta"),
        (chain("custom:ghost"), "names custom:ghost", "Remove", "brain chain remove all"),
        (config(fallback_providers=[]), "no fallback", "Build a", "brain chain add beta"),
        (chain("deepseek"), "deepseek has no key", "Get a", "brain chain remove deepseek"),
        (config(logging={"level": "ERROR"}), "logs too little", "Look again", ""),
        (
            config(model={"provider": "custom:alpha", "default": "alpha-small"}),
            "will skip morning digest",
            "Re-pin",
            "crons repin",
        ),
        (lambda world: (world.home / ".env").write_text(""), "BETA_API_KEY is not", "Test", ""),
        (failed_cron, "failed: pinned report", "Run them again", "crons rerun"),
        (lambda world: world.jobs_path.write_text("{"), "No cron runs", "Look again", ""),
    ],
)
async def test_a_finding_and_its_fix(world, cause, said, fix, command):
    async def fixes():
        findings = (await world.ctl("doctor")).data["findings"]
        return [each["fix"] for each in findings if said in each["text"]]

    assert not await fixes()
    cause(world)
    [label] = await fixes()
    assert label.startswith(fix)
    if command:
        assert (await world.ctl(*command.split())).code == 0
        assert not await fixes()


async def test_a_spent_primary_is_offered_the_best_other_brain(world, provider):
    provider.set("alpha", "quota")
    await world.ctl("brain", "test", "alpha")
    [finding] = [f for f in (await world.ctl("doctor")).data["findings"] if f["check"] == "keys"]
    assert "out of quota" in finding["text"] and finding["fix"].endswith("Use beta")


async def test_a_copy_that_an_undo_overtook_is_not_restored(world):
    await world.ctl("brain", "beta")
    async with app.assembled(world.env) as parts:
        keep = partial(parts.get(GoodConfigs).keep, parts.get(Homes).current())
        with locked(world.own_home / "configs/lock", 1, "busy"):
            keeping = asyncio.create_task(asyncio.to_thread(keep))
            await asyncio.sleep(0.2)  # it has read the config, and waits to write its copy
            await world.ctl("undo")
        await keeping
    world.config_path.write_text("model: [")
    await world.ctl("doctor", "restore")
    assert world.config()["model"]["provider"] == "custom:alpha"

"""Who takes a task, and who takes it over."""

import json
from pathlib import Path

import pytest

from tests.crew import hire
from tests.world import HERMESCTL


async def test_only_the_fleet_is_picked_but_any_worker_can_be_named(world, delegate):
    await hire(world, "ada", verified=False)
    nobody = await delegate("hi")
    assert (nobody.code, nobody.data["outcome"]) == (1, "no_worker")
    await hire(world, "bob")
    assert (await delegate("hi")).data["worker"] == "bob"
    named = await delegate("-w", "ADA", "hi")
    assert [named.data[k] for k in ("outcome", "worker", "answer")] == ["ok", "ada", "ada did it"]
    assert "in a scratch folder" in named.text


async def test_routes_caps_and_read_only_decide(world, delegate):
    await hire(world, "ada", levels=["edit"])
    bob, _ = await hire(world, "bob"), await hire(world, "cyd")
    assert (await delegate("--read-only", "hi")).data["worker"] == "bob"
    assert bob.calls[0]["options"]["level"] == "read-only"
    assert "cannot be held to reading" in (await delegate("--read-only", "-w", "ada", "hi")).text
    assert (await world.ctl("route", "cyd", "coding")).code == 0
    assert (await world.ctl("limit", "cyd", "1")).code == 0
    assert [(await delegate("hi")).data["worker"] for _ in "12"] == ["cyd", "ada"]
    assert "at its cap" in (await delegate("-w", "cyd", "hi")).text


async def test_a_task_that_a_worker_cannot_be_given_costs_none_of_its_cap(world, delegate):
    await hire(world, "ada")
    catalog = world.own_home / "catalog.json"
    [entry] = json.loads(catalog.read_text())
    catalog.write_text(json.dumps([entry | {"run": entry["run"] | {"last": ["--task={}"]}}]))
    await world.ctl("limit", "ada", "1")
    for _ in range(2):
        assert "of plain text as a task" in (await delegate("a\0b")).text


async def test_model_and_provider_are_remembered_per_worker(world, delegate):
    ada, bob = await hire(world, "ada"), await hire(world, "bob")
    await delegate("-m", "big", "-p", "acme", "hi")
    assert (await delegate("-m", "bad name", "hi")).code == 2
    await delegate("hi")
    await delegate("-w", "bob", "hi")
    await world.ctl("delegate", "-w", "ada", "--reset-model")
    await delegate("hi")
    used = [
        (c["options"].get("model"), c["options"].get("provider")) for c in ada.calls + bob.calls
    ]
    assert used == [("big", "acme"), ("big", "acme"), (None, None), (None, None)]


@pytest.mark.parametrize(
    ("trouble", "kind"),
    [("quota()", "hard_quota"), ("fail('Invalid API key', 401); exit(0)", "bad_key")],
)
async def test_handover_keeps_the_partial_diff_and_starts_clean(
    world, repo, delegate, trouble, kind
):
    ada = await hire(world, "ada", f"write('half.py', 'half'); write('build/x', ''); {trouble}")
    bob = await hire(world, "bob", "write('whole.py', 'whole')")
    done = await delegate("do it")
    assert (done.code, done.data["worker"]) == (0, "bob")
    assert [each["outcome"] for each in done.data["handed_over"]] == [kind]
    assert [change["path"] for change in done.data["changes"]] == ["whole.py"]
    assert "+half" in Path(done.data["partials"][0]).read_text()
    assert bob.calls[0]["files"] == [".git", ".gitignore", "app.py"]
    assert bob.calls[0]["prompt"] == "Task:\ndo it"
    await delegate("again")
    assert len(ada.calls) == 1 and not world.own_processes()


async def test_silence_is_handed_over(world, delegate):
    world.env["HERMESCTL_DELEGATE_SILENCE_MINUTES"] = "0.07"
    await hire(world, "ada", "write('half.txt', 'half'); gate()")
    bob = await hire(world, "bob")
    done = await delegate("do it")
    assert (done.data["worker"], done.data["handed_over"][0]["outcome"]) == ("bob", "silent")
    assert Path(done.data["partials"][0], "half.txt").exists() and not bob.calls[0]["files"]


@pytest.mark.parametrize(
    ("script", "outcome", "shown"),
    [
        ("answer('HTTP 429 rate limit: you have hit your usage limit')", "ok", "429 rate limit"),
        ("fail('The tool crashed'); exit(1)", "failed", "The tool crashed"),
        ("print('no disk', file=sys.stderr); exit(0)", "failed", "no disk"),
    ],
)
async def test_an_answer_or_a_plain_failure_goes_to_the_owner(
    world, delegate, script, outcome, shown
):
    _, bob = await hire(world, "ada", script), await hire(world, "bob")
    done = await delegate("hi")
    assert done.data["outcome"] == outcome and shown in done.text and not bob.calls


async def test_a_named_worker_is_not_replaced_unasked(world, delegate):
    _, bob = await hire(world, "ada", "quota()"), await hire(world, "bob")
    assert (await delegate("-w", "ada", "hi")).data["outcome"] == "hard_quota" and not bob.calls
    assert (await world.ctl("jobs", "retry", "1", "-w", "bob", "--wait")).data["outcome"] == "ok"


async def test_when_all_are_resting_it_can_be_queued_until_the_first_reset(world, delegate):
    await hire(world, "ada", "quota()")
    bob = await hire(world, "bob", "turn == 1 and quota(2)")
    (world.folder / "spec.txt").write_text("spec")
    failed = await delegate("--file", "spec.txt", "hi")
    assert (failed.code, failed.data["outcome"]) == (1, "hard_quota")
    assert "Ada: out of quota, back in 2h" in failed.text
    done = await world.ctl("jobs", "retry", "1", "--queue", "--wait")
    assert (done.data["outcome"], done.data["worker"]) == ("ok", "bob")
    assert Path(bob.calls[1]["prompt"].splitlines()[-1]).read_text() == "spec"


async def test_a_follow_up_with_no_conversation_gets_the_story_so_far(world, delegate):
    lost = "'resume' in options and (print('No conversation found', file=sys.stderr), exit(1))"
    ada = await hire(world, "ada", lost)
    await delegate("the first thing")
    assert (await world.ctl("jobs", "reply", "--wait", "1", "more")).code == 0
    assert all(text in ada.calls[2]["prompt"] for text in ("more", "the first thing", "ada did it"))


async def test_a_job_cannot_delegate(world, delegate):
    script = f"answer(subprocess.getoutput('{HERMESCTL} delegate --wait again'))"
    ada = await hire(world, "ada", script)
    assert "A job cannot delegate" in (await delegate("hi")).data["answer"]
    await world.start()
    ada.does(script.replace(HERMESCTL, f"env -u HERMESCTL_JOB {HERMESCTL}"))
    assert "A job cannot delegate" in (await world.shell("delegate", "--wait", "x")).data["answer"]
    assert len(ada.calls) == 2


async def test_a_job_that_runs_too_long_is_ended(world, delegate):
    world.env["HERMESCTL_DELEGATE_TIMEOUT_MINUTES"] = "0.005"
    await hire(world, "ada", "gate()")
    assert (await delegate("hi")).data["outcome"] == "timeout"
    assert not world.own_processes()


@pytest.mark.parametrize(
    "way_out",
    [None, *(pytest.param(way, marks=pytest.mark.heavy) for way in ("fallback", "account"))],
)
async def test_hermes_is_stopped_at_once_only_if_it_has_no_way_out(
    world, provider, delegate, way_out
):
    keys = [f"sk-account-{n}-0123456789" for n in range(2)]
    if way_out != "fallback":
        world.edit_config(fallback_providers=[])
    if way_out == "account":
        accounts = [{"label": key[:12], "access_token": key} for key in keys]
        store = {"credential_pool": {"custom:alpha": accounts}}
        (world.home / "auth.json").write_text(json.dumps(store))
    provider.set("alpha", "quota", key_modes={keys[1]: "ok"})
    result = await delegate("-w", "hermes", "hi")
    assert (result.data["outcome"] == "ok") == bool(way_out), result.text
    if not way_out:
        assert len(provider.completions()) == 1 and "out of" in result.text

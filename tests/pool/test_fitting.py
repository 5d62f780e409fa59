import json

import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hermesctl.inference.fitting import CannotFit, fit
from hermesctl.inference.history import message_size
from tests.pool.rig import TOOLS, assistant, picture, refusal, said, tool_step, user

SYSTEM = {"role": "system", "content": "Be brief."}


def long_talk(turns=30):
    steps = [
        [user(f"question {n}"), *tool_step(f"call_{n}", "data " * 400), assistant(f"answer {n}")]
        for n in range(turns)
    ]
    return [SYSTEM, *(message for step in steps for message in step), user("the last question")]


def is_summary_request(body):
    return "Summarise" in body["messages"][0]["content"]


async def test_members_that_cannot_take_it_are_skipped(rig):
    listings = {
        "small": {"context_length": 4000},
        "blind": {"architecture": {"input_modalities": ["text"]}},
        "toolless": {"supported_parameters": ["temperature"]},
    }
    bodies = [await rig.member(n, lambda _: said("no"), listing=x) for n, x in listings.items()]
    assert "alpha" in await rig.ask(*long_talk(), picture(), tools=TOOLS)
    assert bodies == [[], [], []] and "x-hermesctl-fitted" not in rig.headers
    assert len((await rig.ctl("pool")).data["decisions"][0]["notes"]) == 3


async def test_a_member_that_refuses_images_still_gets_text(rig):
    def answer(body):
        blind = refusal("No endpoints found that support image input", 404)
        return blind if "image_url" in json.dumps(body) else said("text only")

    await rig.member("blind", answer)
    assert "alpha" in await rig.ask(picture())
    assert await rig.ask(user("new"), picture(), assistant("a cat"), user("ok")) == "text only"


@pytest.mark.parametrize("can_summarise", [True, False])
async def test_a_long_talk_is_fitted_when_only_a_small_member_is_left(rig, can_summarise, caplog):
    def answer(body):
        # It counts twice the tokens that the pool would guess, and lists no context.
        if len(json.dumps(body)) // 2 > 8192:
            return refusal("This model's maximum context length is 8192 tokens.")
        if is_summary_request(body):
            return said("THE GIST") if can_summarise else refusal("I would rather not")
        return said("fitted", usage={"prompt_tokens": len(json.dumps(body)) // 2})

    bodies = await rig.member("small", answer, first=False)
    rig.provider.set("alpha", "quota")
    rig.provider.set("beta", "quota")
    assert await rig.ask(*long_talk()) == "fitted"
    method = "summarised" if can_summarise else "trimmed"
    assert rig.headers["x-hermesctl-fitted"].startswith(method) and method in caplog.text
    sent = bodies[-1]["messages"]
    assert sent[0] == SYSTEM and sent[-2:] == long_talk()[-2:]
    assert ("THE GIST" in sent[1]["content"]) == can_summarise
    if can_summarise:  # the next step needs no new summary, and no refusal
        bodies.clear()
        assert await rig.ask(*long_talk(), *tool_step("next")) == "fitted"
        assert len(bodies) == 1


async def test_a_question_too_large_for_everyone_goes_back_whole(rig):
    with pytest.raises(openai.BadRequestError, match="maximum context length of 131072"):
        await rig.ask(user("word " * 200_000))
    assert not rig.calls()


STEP = st.tuples(st.sampled_from(["user", "assistant", "tool"]), st.integers(0, 3000))


@given(st.lists(STEP, max_size=25), st.integers(0, 9000), st.sampled_from([None, "gist" * 900]))
async def test_what_is_kept_fits_and_is_a_valid_conversation(steps, budget, summary):
    messages = [SYSTEM, user("first")]
    for number, (role, size) in enumerate(steps):
        text = f"{number}é" + "x" * size
        messages += (
            tool_step(str(number), text) if role == "tool" else [{"role": role, "content": text}]
        )

    async def summarise(*_):
        return summary

    question = [m for m in messages if m["role"] == "user"][-1]
    try:
        kept = (await fit(messages, budget, message_size, summarise, {})).messages
    except CannotFit:
        assert message_size(question) + message_size(messages[-1]) + 800 > budget * 0.75
        return
    assert sum(map(message_size, kept)) <= budget and kept[0] == SYSTEM
    assert any(m["role"] == "user" and m["content"].endswith(question["content"]) for m in kept)
    calls = [m["tool_calls"][0]["id"] for m in kept if "tool_calls" in m]
    assert calls == [m["tool_call_id"] for m in kept if m["role"] == "tool"]

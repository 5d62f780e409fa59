"""Bodies: what passes untouched, what each provider needs changed, and answers put together."""

import itertools
import json
import re

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hermesctl.inference import shaping
from hermesctl.inference.answer import Answer
from hermesctl.inference.dialects import dialect_of
from hermesctl.inference.members import Member, Traits
from hermesctl.inference.request import ChatRequest
from tests.pool.rig import KEY, TOOLS, assistant, event, picture, refusal, said, tool_step, user

LONG_ID = "call|" + "x" * 60
SIGNATURE = {"google": {"thought_signature": "c2lnbmVk"}}


async def test_a_body_passes_with_only_the_needed_fields_changed(rig):
    body = {
        "model": "pool",
        "messages": [user("héllo 🎉") | {"name": "a"}, *tool_step("call_1"), picture()],
        "tools": TOOLS,
        "seed": 2**70,
        "vendor": {"nested": [1.5, None]},
    }
    async with rig.http.post(f"{rig.url}/chat/completions", json=body) as response:
        answer = await response.json()
    changed = {"model": "alpha-large", "stream": True, "stream_options": {"include_usage": True}}
    assert rig.provider.completions()[0].body == body | changed
    assert response.headers["x-hermesctl-member"] == "alpha/alpha-large"
    assert "x-hermesctl-route" not in response.headers
    usage = rig.usage("alpha")
    assert (usage.input_tokens, usage.tokens) == (
        answer["usage"]["prompt_tokens"],
        answer["usage"]["total_tokens"],
    )


@pytest.mark.parametrize("wanted", [False, True])
async def test_usage_is_streamed_only_to_a_client_that_asks(rig, wanted):
    stream = await rig.client.chat.completions.create(
        model="pool", messages=[user("hi")], stream=True, stream_options={"include_usage": wanted}
    )
    assert [bool(chunk.usage) async for chunk in stream if not chunk.choices] == [True] * wanted
    assert rig.usage("alpha").input_tokens


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"[]",
        b"\xff",
        b'{"messages": []}',
        b'{"messages": ["hi"]}',
        b'{"messages": [{"content": [1]}]}',
        b'{"messages": [{"tool_calls": 3}]}',
        b'{"messages": [{}], "max_tokens": "many"}',
        b'{"messages": ' + b"[" * 100_000,
    ],
    ids=lambda body: body[:45].decode("latin-1"),
)
async def test_a_malformed_body_reaches_no_member(rig, body):
    async with rig.http.post(f"{rig.url}/chat/completions", data=body) as response:
        assert response.status == 400 and (await response.json())["error"]["message"]
    assert not rig.calls()


async def test_only_the_key_opens_it(rig):
    for given_key in ("", "Bearer ", "Bearer wrong", f"Basic {KEY}", f"Bearer {KEY}é"):
        for method, path in (("GET", "models"), ("POST", "chat/completions")):
            headers = {"Authorization": given_key}
            async with rig.http.request(method, f"{rig.url}/{path}", headers=headers) as response:
                assert response.status == 401
    assert not rig.provider.requests


async def test_known_providers_get_their_own_form(rig):
    history = [user("a"), *tool_step(LONG_ID, reasoning_content="hm"), assistant(""), user("b")]
    history += tool_step("call_2")
    sent = {}
    for name in ("mistral", "deepseek", "groq"):
        bodies = await rig.member(name, lambda _: said("ok"))
        await rig.ask(*history, max_tokens=65536)
        sent[name] = body = bodies[0]
        call, result = body["messages"][1:3]
        assert call["tool_calls"][0]["id"] == result["tool_call_id"]
        assert re.fullmatch(r"\w{9}", result["tool_call_id"])
    mistral = json.dumps(sent["mistral"])
    assert not re.search("stream_options|reasoning_content|call_2", mistral)
    assert len(sent["mistral"]["messages"]) == len(history) - 1
    turns = [m for m in sent["deepseek"]["messages"] if m["role"] == "assistant"]
    assert [m["reasoning_content"] for m in turns] == ["hm", " ", " "]
    assert (sent["groq"]["max_tokens"], sent["deepseek"]["max_tokens"]) == (8192, 65536)


EXTRAS = ["reasoning", "reasoning_content", "reasoning_details", "extra_content"]
SIGNED = {"role": "assistant", "tool_calls": [{"id": "abcdefghi", "extra_content": SIGNATURE}]}
STEPS = st.builds(
    lambda id, extras: tool_step(id, **dict.fromkeys(extras, "x")),
    st.sampled_from(["abcdefghi", "call_1", LONG_ID, "", 7, None]),
    st.lists(st.sampled_from(EXTRAS), max_size=1),
) | st.sampled_from([[assistant("")], [SIGNED], [user([{"type": "image_url"}])]])


@given(st.lists(STEPS, min_size=1, max_size=2))
def test_the_short_cut_sends_what_rebuilding_each_message_would(steps):
    request = ChatRequest.parse(json.dumps({"messages": [*itertools.chain(*steps)]}).encode())
    places = ["other", "groq", "mistral", "deepseek", "openrouter"]
    for place, model, vision in itertools.product(
        places, ["m", "gemini", "mixtral"], [None, False]
    ):
        member = Member("", "", model, (), traits=Traits(dialect_of(place, model), vision=vision))
        rebuilt = msgspec.json.encode(shaping._messages(request, member, {}))
        assert json.loads(shaping.shape(request, member, {}))["messages"] == json.loads(rebuilt)


@pytest.mark.parametrize(
    "piece",
    [
        event({"tool_calls": 1.5}),
        event({"tool_calls": [{"function": 1}]}),
        event({"audio": "a"}) + event({"audio": {"id": "a"}}),
        event(finish="stop", id="?").replace(b"?", b"\xff"),
    ],
)
async def test_a_garbled_piece_is_failed_over(rig, piece):
    await rig.member("odd", lambda _: [event({"content": "a"}), piece, *said("b")])
    assert "alpha" in await rig.ask()


async def test_impossible_usage_is_not_booked(rig):
    await rig.member("odd", lambda _: said("ok", usage={"prompt_tokens": 1e30}))
    assert await rig.ask() == "ok"
    assert rig.usage("odd").calls == 1 and rig.usage("odd").input_tokens < 100


async def test_a_thought_signature_goes_back_to_gemini_alone(rig):
    call = {"index": 0, "id": "own", "function": {"name": "clock"}, "extra_content": SIGNATURE}
    turns = [[event({"tool_calls": [call]}, "tool_calls")], said("ok"), refusal("down", 503)]
    bodies = await rig.member("google", lambda _: turns.pop(0), model="gemini-3-flash")
    await rig.ask(tools=TOOLS)
    history = [user("hi"), *tool_step("foreign"), *tool_step("own")]  # as Hermes strips it
    await rig.ask(*history)
    foreign, own = (m["tool_calls"][0]["extra_content"] for m in bodies[1]["messages"][1::2])
    assert own == SIGNATURE and "skip_thought_signature_validator" in str(foreign)
    history[3]["tool_calls"][0]["extra_content"] = SIGNATURE
    await rig.ask(*history)
    assert "signature" not in json.dumps(rig.provider.completions()[0].body)


DEMANDS = {
    "max_tokens must be less than or equal to 8,192": lambda b: b["max_tokens"] == 8192,
    "Invalid max_tokens value, the valid range is [1, 4096]": lambda b: b["max_tokens"] == 4096,
    "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.": lambda b: (
        "max_tokens" not in b and b["max_completion_tokens"]
    ),
    "stream_options: Extra inputs are not permitted": lambda b: "stream_options" not in b,
    "property 'reasoning_content' is unsupported": lambda b: "reasoning_content" not in str(b),
    "Missing reasoning_content in assistant message 3": lambda b: (
        "reasoning_content" in b["messages"][3]
    ),
    "Tool call id was call_1 but must be a-z, A-Z, 0-9, with a length of 9.": lambda b: (
        len(b["messages"][2]["tool_call_id"]) == 9
    ),
    "Function call is missing a thought_signature": lambda b: "thought_signature" in str(b),
}


async def test_an_unknown_provider_teaches_its_form_once(rig):
    history = [user("a"), *tool_step("call_1", reasoning_content="hm"), *tool_step("call_2")]
    for number, (complaint, suits) in enumerate(DEMANDS.items()):
        bodies = await rig.member(
            f"m{number}", lambda b, c=complaint, s=suits: said("ok") if s(b) else refusal(c)
        )
        assert [await rig.ask(*history, max_tokens=65536) for _ in range(2)] == ["ok", "ok"]
        assert len(bodies) == 3, complaint


@given(
    st.text(min_size=1), st.text(), st.lists(st.integers(0, 900)), st.sampled_from(["\n", "\r\n"])
)
def test_a_stream_cut_anywhere_gives_the_same_answer(content, arguments, cuts, newline):
    def call(index, **function):
        return event({"tool_calls": [{"index": index, "function": function}]})

    events = [
        event({"role": "assistant", "content": content[:1]}),
        event({"content": content[1:]}),
        call(0, name="a", arguments=arguments[:3]),
        call(1, name="b", arguments="{}"),
        call(0, arguments=arguments[3:]),
        event(finish="tool_calls"),
    ]
    stream = (b": ping\n\n" + b"".join(events)).replace(b"\n", newline.encode())
    whole, passed = Answer(True, keeps_chunks=True), Answer(True, keeps_chunks=False)
    relayed, edges = b"", [0, *sorted(cuts), len(stream) + 900]
    for start, end in itertools.pairwise(edges):
        whole.feed(stream[start:end])
        passed.feed(stream[start:end])
        relayed += passed.take()
    message = whole.completion()["choices"][0]["message"]
    assert relayed == b"".join(events) and whole.is_whole
    assert message["content"] == content
    assert [c["function"]["arguments"] for c in message["tool_calls"]] == [arguments, "{}"]


def test_a_whole_answer_keeps_what_only_its_middle_chunks_carry():
    def chunk(token, finish=None, **fields):
        choice = {"delta": {"content": "a"}, "token_ids": [token], "finish_reason": finish}
        return f"data: {json.dumps({'choices': [choice]} | fields)}\n\n".encode()

    answer = Answer(True, keeps_chunks=True)
    answer.feed(chunk(1) + chunk(2) + chunk(3, citations=["a source"]) + chunk(4, "stop"))
    whole = answer.completion()
    assert whole["choices"][0]["token_ids"] == [1, 2, 3, 4]
    assert whole["citations"] == ["a source"]


def test_a_role_written_with_an_escape_is_the_same_role():
    turn = b'{"role": "\\u0061ssistant", "tool_calls": [{"id": "a|b", "function": {}}]}'
    body = b'{"messages": [%b, {"role": "tool", "tool_call_id": "a|b"}]}' % turn
    shaped = shaping.shape(ChatRequest.parse(body), Member("", "", "m", ()), {})
    asked, result = json.loads(shaped)["messages"]
    assert asked["tool_calls"][0]["id"] == result["tool_call_id"] != "a|b"

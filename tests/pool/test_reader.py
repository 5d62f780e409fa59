"""What the reader remembers of earlier bodies never changes how it reads the next."""

import json
import tracemalloc
from itertools import chain

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hermesctl.inference.history import History
from hermesctl.inference.reader import Reader
from hermesctl.inference.request import ChatRequest, Rejection
from tests.pool.rig import TOOLS, assistant, picture, tool_step, user

IMAGE = [{"type": "text", "text": "look"}, {"type": "image_url", "image_url": {"url": "data:"}}]
STEPS = st.sampled_from(
    [
        [{"role": "system", "content": "Be brief."}],
        [user("hi")],
        [user('héllo "}]')],
        [user(IMAGE)],
        [assistant("yes")],
        tool_step("abcdefghi"),
        tool_step("call_1", reasoning="hm"),
        tool_step("a|b", IMAGE, extra_content={}),
    ]
)
LAYOUTS = st.sampled_from([{}, {"separators": (",", ":")}, {"indent": 1}])
FIELDS = st.sampled_from(
    [
        lambda m: {"messages": m},
        lambda m: {"messages": m, "model": "pool", "tools": TOOLS},
        lambda m: {"model": "pool", "stream": True, "messages": m, "max_tokens": 5},
        lambda m: {"metadata": {"messages": [user("hi")]}, "messages": m},
    ]
)
SPLICES = st.sampled_from(
    [b"", b",", b"]", b"[", b"{}", b",{}", b'],"model":"x","y":[{}', b'],"messages":[{}', b"\xff"]
)


def outcome(read, body):
    try:
        return read(body)
    except Rejection as rejection:
        return rejection


def body_of(messages, **fields):
    return json.dumps({"messages": messages, "model": "pool", "tools": TOOLS} | fields).encode()


@given(st.lists(STEPS, min_size=1, max_size=6), FIELDS, LAYOUTS, st.data())
def test_it_reads_as_a_first_reading_would(steps, fields, layout, data):
    reader, earlier = Reader(), []
    for end in [*range(len(steps) + 1), *data.draw(st.lists(st.integers(0, 6), max_size=3))]:
        body = json.dumps(fields([*chain(*steps[:end])]), **layout).encode()
        at = data.draw(st.sampled_from([n for n, byte in enumerate(body) if byte in b"[]"]))
        spliced = body[:at] + data.draw(SPLICES) + body[at + data.draw(st.integers(0, 1)) :]
        earlier += [(each, outcome(reader.read, each)) for each in (body, spliced)]
    for body, request in earlier:  # only now, so that a later reading has not changed one
        assert request == outcome(ChatRequest.parse, body), body


@pytest.mark.parametrize("twice", [b'"messages": [{"role": "user"}]', b'"model": "pool"'])
def test_a_key_that_stands_twice_has_its_last_value(twice):
    reader = Reader()
    for messages in ([{"role": "user"}], [{"role": "user"}, assistant("yes")]):
        body = body_of(messages)[:-1] + b", " + twice + b"}"
        assert reader.read(body) == ChatRequest.parse(body)


def test_an_error_in_a_continued_conversation_names_the_right_message():
    reader, messages = Reader(), [user("one"), assistant("yes"), user("two")]
    reader.read(body_of(messages))
    assert "$[3].role" in outcome(reader.read, body_of([*messages, {"role": 3}])).message


@pytest.fixture
def whole(monkeypatch):
    """The lists of messages that were read from their start."""
    seen, read = [], History.read
    monkeypatch.setattr(History, "read", lambda json: seen.append(bytes(json)) or read(json))
    return seen


async def test_a_conversation_of_hermes_is_read_whole_only_once(rig, whole):
    steps = [{"tool": "terminal", "arguments": {"command": f"echo {n}"}} for n in range(2)]
    for turn in (["-q", "first words"], ["-c", "-q", "second"], ["-c", "-q", "third"]):
        rig.provider.set("alpha", script=[*steps, {"content": "done"}])
        assert "done" in (await rig.world.hermes("chat", "-Q", *turn))[1]
    sent = [seen.body["messages"] for seen in rig.provider.completions() if seen.body.get("tools")]
    assert [len(messages) for messages in sent] == [*range(2, 19, 2)]
    assert len([each for each in whole if len(each) > 5000]) == 1  # a title's request is short


def test_each_conversation_is_read_whole_only_once(whole):
    reader, talks = Reader(), [[user("one")], [user("two")]]
    for step in range(5):
        for messages in talks:
            messages += tool_step(f"call_{step}")
            request = reader.read(b"\xef\xbb\xbf" + body_of(messages, max_tokens=1 + step // 3))
            assert msgspec.json.decode(request.fields["messages"]) == messages
    assert len(whole) == len(talks)


def test_it_does_not_keep_the_conversations():
    reader = Reader()
    tracemalloc.start()
    for number in range(40):
        reader.read(body_of([user(f"{number}"), picture()], seed=number))
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 200_000

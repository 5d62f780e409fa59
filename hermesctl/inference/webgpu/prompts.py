"""A chat request as the plain, short conversation that a browser's engine takes.

That is one system message, and then text from the user and the assistant in turns.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec

from hermesctl.inference import fitting
from hermesctl.inference.history import Part, message_size
from hermesctl.inference.webgpu.tools import Function, describe
from hermesctl.scanner import truncate

_INSTRUCTIONS = """# Tools
You may call these functions:
<tools>
{}
</tools>
To call one, reply in exactly this form and then stop:
<tool_call>
{{"name": "function name", "arguments": {{"argument name": "value"}}}}
</tool_call>
Its result comes back inside <tool_response>."""
# Of the window, for the system prompt and tools. Fixed steps keep them alike from turn to turn.
_HEAD_SHARES = (0.7, 0.4, 0.15)
# A web page or a file must not be able to end its own turn, or speak as another.
_MARKUP = re.compile(r"[<\[](?=/?tool_(?:call|response)>|\|\w+\|>|/?INST\]|/?s>)")


class _Called(msgspec.Struct):
    name: str
    arguments: str | dict[str, Any] | None = None


class _Call(msgspec.Struct):
    function: _Called


class _Message(msgspec.Struct):
    role: str
    content: str | list[Part] | None = None
    tool_calls: list[_Call] | None = None

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            texts = ("[An image was here.]" if p.is_image else p.text for p in self.content)
            return "\n".join(filter(None, texts))
        return self.content or ""


class _Tool(msgspec.Struct):
    function: Function


class Chat(msgspec.Struct):
    """What a tab can use of a request."""

    messages: list[_Message]
    tools: list[_Tool] | None = None
    tool_choice: str | _Tool | None = None
    stop: str | list[str] | None = None
    max_tokens: int | None = None
    max_completion_tokens: int | None = None
    temperature: float | None = None
    top_p: float | None = None

    @property
    def functions(self) -> list[Function]:
        offered = [tool.function for tool in self.tools or ()]
        if isinstance(self.tool_choice, _Tool):
            return [each for each in offered if each.name == self.tool_choice.function.name]
        return [] if self.tool_choice == "none" else offered

    @property
    def stops(self) -> list[str]:
        return [*filter(None, [self.stop] if isinstance(self.stop, str) else self.stop or ())]


class LeftOut(msgspec.Struct, frozen=True):
    tools: tuple[str, ...] = ()
    descriptions: bool = False
    system_percent: int = 0
    messages: int = 0
    results: bool = False

    def __bool__(self) -> bool:
        return any(msgspec.structs.astuple(self))


@dataclass(frozen=True)
class Prompt:
    messages: list[dict[str, str]]
    left_out: LeftOut


async def prompt_for(chat: Chat, room: int) -> Prompt:
    """At most `room` bytes. Raises `CannotFit` if the latest question alone is too long."""
    system = "\n\n".join(m.text for m in chat.messages if m.role in ("system", "developer"))
    turns = [*_turns(chat)]
    head, left_out = _head(chat, system, room)
    if not left_out and _size(head) + sum(map(message_size, turns)) <= room:
        return Prompt(_alternating(head, turns), left_out)
    for share in _HEAD_SHARES:
        head, left_out = _head(chat, system, int(room * share))
        with suppress(fitting.CannotFit):
            # With no summary: a small model's takes long, and is not to be trusted.
            fitted = await fitting.fit(turns, room - _size(head), message_size)
            whole = {turn["content"] for turn in turns}
            is_cut = any(m["role"] == "tool" and m["content"] not in whole for m in fitted.messages)
            left_out = msgspec.structs.replace(left_out, messages=fitted.left_out, results=is_cut)
            return Prompt(_alternating(head, fitted.messages), left_out)
    raise fitting.CannotFit


def _head(chat: Chat, system: str, room: int) -> tuple[str, LeftOut]:
    """When both are too long, the system prompt and the tools get half of the room each."""
    tools, left_out = "", LeftOut()
    if functions := chat.functions:
        called = {call.function.name for m in chat.messages for call in m.tool_calls or ()}
        question = next((m.text for m in reversed(chat.messages) if m.role == "user"), "")
        named = {each.name for each in functions if "_" in each.name and each.name in question}
        must_call = chat.tool_choice == "required" or isinstance(chat.tool_choice, _Tool)
        frame = _INSTRUCTIONS + " You must call one now." * must_call
        spare = max(room - _size(system), room // 2) - len(frame)
        described = describe(functions, spare, called | named)
        tools = frame.format(described.text) if described.text else ""
        left_out = LeftOut(tuple(described.left_out), described.is_shortened)
    if system and (spare := room - _size(tools)) < _size(system):
        short = truncate(system, len(system) * spare // _size(system))
        percent = max(100 - 100 * len(short) // len(system), 1)
        system, left_out = short, msgspec.structs.replace(left_out, system_percent=percent)
    return "\n\n".join(filter(None, (system, tools))), left_out


def _turns(chat: Chat) -> Iterator[dict[str, str]]:
    for message in chat.messages:
        if message.role == "assistant":
            calls = [_call_text(call.function) for call in message.tool_calls or ()]
            yield {"role": "assistant", "content": "\n".join([message.text, *calls]).strip()}
        elif message.role not in ("system", "developer"):
            role = "user" if message.role == "user" else "tool"
            yield {"role": role, "content": _MARKUP.sub(r"\g<0> ", message.text)}


def _call_text(call: _Called) -> str:
    given = call.arguments or {}
    arguments = given if isinstance(given, str) else msgspec.json.encode(given).decode()
    name = msgspec.json.encode(call.name).decode()
    return f'<tool_call>\n{{"name": {name}, "arguments": {arguments}}}\n</tool_call>'


def _alternating(head: str, turns: list[dict[str, str]]) -> list[dict[str, str]]:
    merged: list[tuple[str, list[str]]] = [("user", [])]
    for turn in turns:
        role, text = turn["role"], turn["content"]
        if role == "tool":
            role, text = "user", f"<tool_response>\n{text}\n</tool_response>"
        if merged[-1][0] != role:
            merged.append((role, []))
        merged[-1][1].append(text)
    merged += [("user", [])] * (merged[-1][0] != "user")
    said = [{"role": role, "content": "\n\n".join(texts) or "Go on."} for role, texts in merged]
    return [{"role": "system", "content": head}] * bool(head) + said


def _size(text: str) -> int:
    return len(text.encode())

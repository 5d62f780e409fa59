"""Fitting trajectories into a number of tokens, one line in memory at a time."""

import asyncio
import json
import os
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from hermesctl.inference import fitting
from hermesctl.inference.fitting import Message
from hermesctl.state.errors import Refusal
from hermesctl.testbed.tasks import bad_line, json_lines

Count = Callable[[list[str]], list[int]]
MARKERS = 5  # the tokens that a chat template puts around a message
_ROLES = {"human": "user", "gpt": "assistant"}
_SPEAKERS = {role: speaker for speaker, role in _ROLES.items()}
_RESPONSE = re.compile(r"<tool_response>\n(.*)\n</tool_response>")


class _Turn(msgspec.Struct):
    speaker: str = msgspec.field(name="from")
    value: str


class _Part(msgspec.Struct):
    text: str = ""


class _Message(msgspec.Struct):
    role: str
    content: str | list[_Part] | None = None
    tool_calls: list[dict[str, Any]] | None = None


class _Shape(msgspec.Struct):
    messages: list[_Message] | None = None  # as `rl batch` writes it
    conversations: list[_Turn] | None = None  # as Hermes does

    def __post_init__(self) -> None:
        if self.messages is None and self.conversations is None:
            raise ValueError("it has neither `messages` nor `conversations`")


@dataclass
class Tally:
    lines: int = 0
    shortened: int = 0
    tokens_before: int = 0  # of those shortened
    tokens_after: int = 0
    dropped: list[int] = field(default_factory=list)  # line numbers


def token_counter(model: str) -> Count:
    """`model` is a hub name, a model's folder or a tokenizer.json."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    path = Path(model) / "tokenizer.json" if Path(model).is_dir() else Path(model)
    try:
        found = path if Path(model).exists() else hf_hub_download(model, "tokenizer.json")
        tokenizer = Tokenizer.from_file(str(found))
    except Exception as error:  # tokenizers raises nothing more exact
        cause = str(error).strip().partition("\n")[0].partition(". ")[0][:200].rstrip(".")
        raise Refusal(f"No tokenizer for {model}: {cause}. Name another with --model.") from None
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return lambda texts: [*map(len, tokenizer.encode_batch_fast(texts, add_special_tokens=False))]


def check(source: Path) -> int:
    """Refuses a bad line. Returns how many there are."""
    count = 0
    for line, row in json_lines(source):
        try:
            count += bool(msgspec.convert(row, _Shape))
        except msgspec.ValidationError as error:
            raise bad_line(source, line, error) from None
    if not count:
        raise Refusal(f"{source} holds no trajectories. `hermesctl rl batch` records some.")
    return count


async def compress(
    source: Path, target: Path, most: int, count: Count, look: Callable[[Tally], Awaitable[None]]
) -> Tally:
    """`target` appears whole or not at all, and is never replaced by nothing."""
    tally, unfinished = Tally(), target.with_name(f".{target.name}.{os.getpid()}")
    try:
        with unfinished.open("wb") as file:
            for line, row in json_lines(source):
                tally.lines += 1
                try:
                    written = msgspec.json.encode(row)
                    # No token is shorter than a byte, so a short line needs no counting.
                    if len(written) > most and await _shorten(row, most, count, tally):
                        written = msgspec.json.encode(row)
                    file.write(written + b"\n")
                except fitting.CannotFit:
                    tally.dropped.append(line)
                await look(tally)
                await asyncio.sleep(0)  # lets Ctrl+C in
        if tally.lines > len(tally.dropped):
            unfinished.replace(target)
    except OSError as error:
        raise Refusal(f"Cannot write {target}: {error.strerror}.") from None
    finally:
        unfinished.unlink(missing_ok=True)
    return tally


async def _shorten(row: dict[str, Any], most: int, count: Count, tally: Tally) -> bool:
    is_hermes = row.get("messages") is None
    messages = _from_hermes(row["conversations"]) if is_hermes else row["messages"]
    texts = list(dict.fromkeys(map(_text, messages)))
    sizes = dict(zip(texts, count(texts), strict=True))

    def size(message: Message) -> int:
        if (text := _text(message)) not in sizes:
            [sizes[text]] = count([text])
        return sizes[text] + MARKERS

    tools = size({"content": json.dumps(row["tools"])}) if row.get("tools") else 0
    if (before := tools + sum(map(size, messages))) <= most:
        return False
    # With no summary: words that the model never saw do not belong in its training data.
    kept = (await fitting.fit(messages, most - tools, size, opening=2)).messages
    row |= {"conversations": _to_hermes(kept)} if is_hermes else {"messages": kept}
    tally.shortened += 1
    tally.tokens_before += before
    tally.tokens_after += tools + sum(map(size, kept))
    return True


def _text(message: Message) -> str:
    """All of a message that a model reads."""
    content = message.get("content") or ""
    if "response" in message:
        response = message["response"]
        if content != _as_text(response.get("content")):
            response = response | {"content": content}
        return f"<tool_response>\n{json.dumps(response, ensure_ascii=False)}\n</tool_response>"
    parts = (message.get("reasoning"), message.get("reasoning_content"), content)
    return "".join(map(_as_text, filter(None, (*parts, message.get("tool_calls")))))


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _from_hermes(turns: list[dict[str, str]]) -> list[Message]:
    """Each tool result apart, so that one cut short is still a whole <tool_response>."""
    messages: list[Message] = []
    for turn in turns:
        role, text = _ROLES.get(turn["from"], turn["from"]), turn["value"]
        parts = [{"role": role, "content": text, "turn": turn}]
        if role == "tool" and text and not _RESPONSE.sub("", text).strip():
            with suppress(msgspec.DecodeError):
                found = map(msgspec.json.Decoder(dict).decode, _RESPONSE.findall(text))
                parts = [
                    parts[0] | {"content": _as_text(each.get("content")), "response": each}
                    for each in found
                ]
        messages += parts
    return messages


def _to_hermes(messages: list[Message]) -> list[dict[str, str]]:
    turns: list[dict[str, str]] = []
    for before, message in zip([{}, *messages], messages, strict=False):
        if "response" in message and before.get("turn") is message["turn"]:
            turns[-1]["value"] += "\n" + _text(message)
        else:
            turn = message.get("turn") or {"from": _SPEAKERS[message["role"]]}
            turns.append(turn | {"value": _text(message)})
    return turns

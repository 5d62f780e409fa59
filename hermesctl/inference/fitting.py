"""Making a conversation smaller. It knows nothing of the pool: size and summary are handed in."""

import hashlib
import itertools
from collections.abc import Awaitable, Callable, MutableMapping
from dataclasses import dataclass
from typing import Any, Literal

import msgspec

from hermesctl.scanner import truncate

Message = dict[str, Any]
Size = Callable[[Message], int]
Summarise = Callable[[list[Message], int], Awaitable[str | None]]  # messages, and room for it
Method = Literal["summarised", "trimmed"]
_SHORTEST = 20
_NOTE_SIZE = 160


class CannotFit(Exception):
    """The system prompt leaves no room for the latest turn."""


@dataclass(frozen=True)
class Fitted:
    messages: list[Message]
    method: Method
    left_out: int


async def fit(
    messages: list[Message],
    budget: int,
    size: Size,
    summarise: Summarise | None = None,
    summaries: MutableMapping[bytes, str] | None = None,
    opening: int = 0,
) -> Fitted:
    """Keep the system prompt, the latest question and the latest turns, and replace the middle.

    A tool call stays with its results. `summaries` carries over between calls, so that a
    conversation that grows is not summarised again at every step. The first `opening`
    turns are kept too.
    """
    summaries = {} if summaries is None else summaries
    head = list(itertools.takewhile(lambda m: m.get("role") in ("system", "developer"), messages))
    steps = _steps(messages[len(head) :])
    if not steps:
        raise CannotFit
    sizes = [sum(map(size, step)) for step in steps]
    asked = max((i for i, step in enumerate(steps) if step[0].get("role") == "user"), default=None)
    pinned = sorted({*range(min(opening, len(steps))), *([] if asked is None else [asked])})
    room = budget - sum(map(size, head)) - _NOTE_SIZE
    tails = [*itertools.accumulate(reversed(sizes))][::-1]
    digests = [*itertools.accumulate(steps, _digest, initial=b"")]

    def cost(cut: int) -> int:
        return tails[cut] + sum(sizes[i] for i in pinned if i < cut)

    def first_within(limit: float) -> int:
        return next((cut for cut in range(len(steps)) if cost(cut) <= limit), len(steps) - 1)

    known = max((cut for cut in range(len(steps)) if digests[cut] in summaries), default=0)
    cut, summary = known, summaries.get(digests[known])
    if not summary or cost(cut) + size(_text(summary)) > room:
        # Half the room stays free, for the summary and for the steps to come.
        cut = max(first_within(room / 2), known)
        middle = [_text(summary)] if summary else []
        middle += [message for step in steps[known:cut] for message in step]
        spare = min(room // 4, room - cost(cut))
        has_room = cut and spare > _NOTE_SIZE
        summary = await summarise(middle, spare) if summarise and has_room else None
        if summary:
            summary = summaries[digests[cut]] = _clipped(_text(summary), spare, size)["content"]
        else:
            cut = first_within(room)

    kept = [message for i in pinned if i < cut for message in steps[i]]
    kept += [message for step in steps[cut:] for message in step]
    left_out = len(messages) - len(head) - len(kept)
    kept = _squeezed(kept, room - (size(_text(summary)) if summary else 0), size)
    if left_out:
        note = f"Summary of the conversation so far: {summary}" if summary else ""
        note = note or f"{left_out} earlier messages were left out to fit."
        gap = sum(map(len, steps[:opening]))
        kept[gap:] = _noted(kept[gap:], note)
    return Fitted(head + kept, "summarised" if summary else "trimmed", left_out)


def transcript(messages: list[Message], limit: int) -> str:
    """The messages as prose of at most `limit` characters. The longest give way first."""
    lines = [f"{message.get('role')}: {_prose(message)}" for message in messages]
    most = _fair_share([len(line) + 1 for line in lines], limit)
    return truncate("\n".join(truncate(line, max(most - 1, 80)) for line in lines), limit)


def _steps(messages: list[Message]) -> list[list[Message]]:
    steps: list[list[Message]] = []
    for message in messages:
        if steps and message.get("role") == "tool":
            steps[-1].append(message)
        else:
            steps.append([message])
    return steps


def _digest(earlier: bytes, step: list[Message]) -> bytes:
    return hashlib.sha256(earlier + msgspec.json.encode(step)).digest()


def _text(text: str) -> Message:
    return {"role": "user", "content": text}


def _noted(kept: list[Message], note: str) -> list[Message]:
    """Inside the first user message, since many chat templates want the roles to alternate."""
    first, content = kept[0], kept[0].get("content")
    if first.get("role") != "user":
        return [_text(f"[{note}]"), *kept]
    if isinstance(content, list):
        return [first | {"content": [{"type": "text", "text": f"[{note}]"}, *content]}, *kept[1:]]
    return [first | {"content": f"[{note}]\n\n{content or ''}"}, *kept[1:]]


def _squeezed(kept: list[Message], room: int, size: Size) -> list[Message]:
    """Only tool results are cut short. A question with a hole in it would get a wrong answer."""
    results = [size(message) for message in kept if message.get("role") == "tool"]
    most = _fair_share(results, room - sum(map(size, kept)) + sum(results))
    kept = [_clipped(m, most, size) if m.get("role") == "tool" else m for m in kept]
    if sum(map(size, kept)) > room:
        raise CannotFit
    return kept


def _fair_share(sizes: list[int], room: int) -> int:
    """The largest size at which, with every larger one cut down to it, all fit."""
    for left, smallest in zip(range(len(sizes), 0, -1), sorted(sizes), strict=True):
        if smallest * left > room:
            return room // left
        room -= smallest
    return max(sizes, default=0)


def _clipped(message: Message, most: int, size: Size) -> Message:
    text = _prose(message)
    length = len(text)
    while (now := size(message)) > most and length > _SHORTEST:
        length = min(length * max(most, 0) // now, length - 8)
        message = message | {"content": truncate(text, length)}
    return message


def _prose(message: Message) -> str:
    content = message.get("content") or ""
    if isinstance(content, list):
        content = " ".join(part.get("text") or f"[{part.get('type')}]" for part in content)
    calls = [f" [called {call.get('function')}]" for call in message.get("tool_calls") or ()]
    return str(content) + "".join(calls)

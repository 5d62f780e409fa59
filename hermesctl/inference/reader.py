"""Reads request bodies, and passes over what it has read in a recent one.

An agent sends the same tools, and its whole conversation, again at every step.
"""

import re
from collections import deque
from typing import NamedTuple

from msgspec import Raw
from xxhash import xxh3_128

from hermesctl.inference.history import History
from hermesctl.inference.recent import Recent
from hermesctl.inference.request import ChatRequest

_LARGEST_REMEMBERED = 4 << 20
_KEY = re.compile(rb'\s*[{,]\s*"(?:[^"\\]|\\.)*+"\s*:\s*')


class _Frame(NamedTuple):
    """All of a body but what is between its messages' brackets."""

    head: bytes
    tail: bytes
    request: ChatRequest


class Reader:
    def __init__(self) -> None:
        self._frames: deque[_Frame] = deque(maxlen=4)
        self._histories: Recent[bytes, History] = Recent(32)  # by the hash of their messages

    def read(self, body: bytes) -> ChatRequest:
        """The same as `ChatRequest.parse`."""
        body = body.removeprefix(b"\xef\xbb\xbf")
        if len(body) > _LARGEST_REMEMBERED:
            return ChatRequest.parse(body)
        for head, tail, request in self._frames:
            if body.startswith(head) and body.endswith(tail, len(head)):
                messages = Raw(memoryview(body)[len(head) - 1 : len(body) - len(tail) + 1])
                try:
                    return request.with_messages(messages, self._history)
                except (ValueError, RecursionError):  # `parse` has the last word
                    break
        request = ChatRequest.parse(body, self._history)
        if new := _frame_of(request, body):
            self._frames.appendleft(new)
        return request

    def _history(self, messages: Raw) -> History:
        """One pass hashes them up to the length of each known history, to find the longest."""
        unclosed = memoryview(messages)[:-1]
        hasher, at, known = xxh3_128(), 0, b""
        for end in sorted({each.length - 1 for each in self._histories.values()}):
            if end <= len(unclosed):
                hasher.update(unclosed[at:end])
                at, digest = end, hasher.digest()
                known = digest if digest in self._histories else known
        hasher.update(unclosed[at:])
        earlier = self._histories.get(known)
        # Hermes stores a turn's steps in another form than it sent them, so the next turn
        # continues this one's opening.
        if earlier and not earlier.opens_a_turn:
            del self._histories[known]
        history = earlier.continued(messages) if earlier else History.read(messages)
        self._histories[hasher.digest()] = history
        return history


def _frame_of(request: ChatRequest, body: bytes) -> _Frame | None:
    """The fields are in the body's order. A key that stands twice upsets that, and gives None."""
    at = start = end = 0
    for name, value in request.fields.items():
        if not (key := _KEY.match(body, at)) or not body.startswith(value, key.end()):
            return None
        at = key.end() + len(value)
        if name == "messages":
            start, end = key.end() + 1, at - 1
    if body[at:].strip() != b"}":
        return None
    head, tail = body[:start], body[end:]
    return _Frame(head, tail, ChatRequest.parse(head + b"{}" + tail))  # which frees the body

"""Follows a member's stream: has it begun, is it whole, what did it cost, what did it say."""

import re
from typing import Any

import msgspec
from msgspec import Raw

from hermesctl.inference.members import Refused

Json = dict[str, Any]
DONE = b"data: [DONE]\n\n"
_LARGEST_EVENT = 16 << 20
_DATA = re.compile(rb"(?m)^data: ?(.*)")
_APPENDED = {"content", "reasoning", "reasoning_content", "refusal", "arguments", "text", "summary"}


class _Choice(msgspec.Struct, gc=False):
    index: int | None = 0
    delta: Json | None = None
    finish_reason: str | None = None
    error: Any = None


class _Chunk(msgspec.Struct, gc=False):
    choices: list[_Choice] | None = None
    usage: Json | None = None
    error: Any = None
    message: Raw = Raw()  # some providers' errors are flat


_CHUNK = msgspec.json.Decoder(_Chunk)


class Answer:
    def __init__(self, wants_usage: bool, keeps_chunks: bool) -> None:
        self.has_begun = False  # a real token came: a role or a keep-alive is none
        self.has_ended = False
        self.events = 0
        self.usage: Json = {}
        self.signatures: dict[str, Any] = {}  # by tool-call id
        self._wants_usage, self._keeps_chunks = wants_usage, keeps_chunks
        self._partial = bytearray()
        self._payloads: list[bytes] = []
        self._finished: dict[int | None, str | None] = {}  # why each choice ended
        self._call_id = ""
        self._whole: Json = {}  # for a client that does not stream, as are the choices
        self._choices: dict[int, Json] = {}

    @property
    def is_whole(self) -> bool:
        """Only a finish reason says so: a relay sends `[DONE]` after a broken answer too."""
        return self.has_begun and all(self._finished.values())

    def feed(self, data: bytes) -> None:
        """Take bytes cut anywhere. An error event raises, and is never passed on."""
        lines, newline, rest = data.rpartition(b"\n")
        if newline:
            lines, self._partial = bytes(self._partial) + lines, bytearray()
            try:
                for payload in map(bytes.strip, _DATA.findall(lines)):
                    self.has_ended = self.has_ended or payload == b"[DONE]"
                    if payload and not self.has_ended:
                        self._take_in(payload)
            except (ValueError, TypeError, AttributeError, RecursionError):
                raise ConnectionError("its stream is garbled") from None
        self._partial += rest
        if len(self._partial) > _LARGEST_EVENT:
            raise ConnectionError("its reply does not end")

    def take(self) -> bytes:
        """The events since the last call, for a client that streams."""
        payloads, self._payloads = self._payloads, []
        return b"".join([b"data: %b\n\n" % payload for payload in payloads])

    def completion(self) -> Json:
        """The whole answer, for a client that does not stream."""
        for index, choice in self._choices.items():
            message = _joined(choice)["message"]
            calls = message.get("tool_calls") or ()
            for call in calls:
                call.pop("index", None)
                call.setdefault("type", "function")
            if calls and not message["content"]:
                message["content"] = None
            choice["index"] = index
        return self._whole | {"object": "chat.completion", "choices": [*self._choices.values()]}

    def _take_in(self, payload: bytes) -> None:
        chunk = _CHUNK.decode(payload)
        choices = chunk.choices or ()
        failed = chunk.error or (chunk.message and chunk.choices is None)
        for choice in choices:
            failed = failed or choice.error or choice.finish_reason == "error"
        if failed:
            raise Refused(200, {}, payload.decode(errors="replace"))
        if self._keeps_chunks:
            self._keep(msgspec.json.decode(payload))
        for choice in choices:
            self._follow(choice)
        self.events += 1
        self.usage = chunk.usage or self.usage
        if not self._keeps_chunks and (choices or self._wants_usage):
            self._payloads.append(payload)

    def _keep(self, chunk: Json) -> None:
        for piece in chunk.pop("choices", None) or ():
            blank = {"message": {"role": "assistant", "content": None}, "finish_reason": None}
            piece["message"] = piece.pop("delta", None)
            _merge(self._choices.setdefault(piece.get("index") or 0, blank), piece)
        self._whole |= {name: value for name, value in chunk.items() if value}

    def _follow(self, choice: _Choice) -> None:
        delta = choice.delta or {}
        for call in delta.get("tool_calls") or ():
            self._call_id = str(call.get("id") or self._call_id)
            if signature := call.get("extra_content"):
                self.signatures[self._call_id] = signature
        self._finished[choice.index] = self._finished.get(choice.index) or choice.finish_reason
        if choice.finish_reason:
            self.has_begun = True
        elif not self.has_begun:
            self.has_begun = any(value for name, value in delta.items() if name != "role")


def as_stream(body: bytes) -> bytes:
    """The events for a member that ignored `stream` and sent its answer whole."""
    try:
        whole = msgspec.json.decode(body)
        for choice in whole["choices"]:
            choice["delta"] = choice.pop("message")
            calls = choice["delta"].get("tool_calls") or ()
            choice["finish_reason"] = choice.get("finish_reason") or (
                "tool_calls" if calls else "stop"
            )
            for index, call in enumerate(calls):
                call["index"] = index
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise Refused(200, {}, body.decode(errors="replace")) from None
    chunk = msgspec.json.encode(whole | {"object": "chat.completion.chunk"})
    return b"data: %b\n\n%b" % (chunk, DONE)


class _Pieces(list[str]):
    """Text that is joined once, at the end."""


def _merge(whole: Json, piece: Json) -> None:
    for name, value in piece.items():
        if isinstance(value, str) and name in _APPENDED:
            if not isinstance(whole.get(name), _Pieces):
                whole[name] = _Pieces()
            whole[name].append(value)
        elif isinstance(value, dict):
            _merge(whole.setdefault(name, {}), value)
        elif isinstance(value, list):
            if type(whole.get(name)) is not list:
                whole[name] = []
            for item in value:
                _merge_item(whole[name], item)
        elif value not in (None, ""):
            whole[name] = value


def _merge_item(items: list[Any], item: Any) -> None:
    """A piece continues the item with its index, unless it brings another id or type."""
    if not isinstance(item, dict) or not item.keys() & {"index", "function"}:
        return items.append(item)
    earlier: Json = next((i for i in reversed(items) if i.get("index") == item.get("index")), {})
    differs = any(item.get(n) and earlier.get(n) not in (None, item[n]) for n in ("id", "type"))
    is_unnumbered_call = "index" not in item and (item["function"] or {}).get("name")
    if differs or is_unnumbered_call or not earlier:
        items.append(earlier := {})
    return _merge(earlier, item)


def _joined(value: Any) -> Any:
    if isinstance(value, _Pieces):
        return "".join(value)
    if isinstance(value, dict):
        value.update({name: _joined(item) for name, item in value.items()})
    elif isinstance(value, list):
        value[:] = map(_joined, value)
    return value

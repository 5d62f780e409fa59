"""One member's form of a request, built afresh from the client's for every attempt."""

import hashlib
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Raw

from hermesctl.inference.dialects import Dialect
from hermesctl.inference.history import NULL, PLAIN_IDS, SHORT_IDS, History, is_list
from hermesctl.inference.members import Member
from hermesctl.inference.request import ChatRequest, Fields

_OBJECTS: msgspec.json.Decoder[list[Fields]] = msgspec.json.Decoder(list[dict[str, Raw]])
_CALLS: msgspec.json.Decoder[list[Fields] | None] = msgspec.json.Decoder(
    list[dict[str, Raw]] | None
)
_FOREIGN_CALL = {"google": {"thought_signature": "skip_thought_signature_validator"}}
_NO_IMAGE = {"type": "text", "text": "[An image was here.]"}
_EMPTY: tuple[object, ...] = (NULL, Raw(b'""'), Raw(b"[]"), [])


def shape(request: ChatRequest, member: Member, signatures: Mapping[str, Any]) -> bytes:
    """`signatures` are the ones we saw go by: Hermes keeps none from a model called `pool`."""
    traits, dialect = member.traits, member.traits.dialect
    body: Fields = {**member.extra_body, **request.fields, "model": member.model, "stream": True}
    body["stream_options"] = {"include_usage": True}
    if limit := traits.output_limit(request):
        given = [name for name in ("max_completion_tokens", "max_tokens") if body.pop(name, None)]
        body[dialect.token_field or given[0]] = limit
    if dialect.plain_schemas and request.tools_size:
        body["tools"] = _plain_tools(bytes(body["tools"]))
    if not _suits_as_it_is(request.history, member):
        body["messages"] = _messages(request, member, signatures)
    for name in dialect.dropped:
        body.pop(name, None)
    return msgspec.json.encode(body)


def _suits_as_it_is(history: History, member: Member) -> bool:
    """Whether `_messages` would change nothing."""
    dialect, quirks = member.traits.dialect, history.quirks
    return not (
        dialect.tidy
        or dialect.signatures
        or dialect.reasoning == "pad"
        or (dialect.reasoning == "strip" and "reasoning" in quirks)
        or "signed" in quirks
        or ("long ids" if dialect.short_ids else "odd ids") in quirks
        or ("parts" in quirks and member.traits.vision is False)
    )


def _messages(request: ChatRequest, member: Member, signatures: Mapping[str, Any]) -> list[Fields]:
    dialect, messages = member.traits.dialect, _OBJECTS.decode(request.fields["messages"])
    for message in messages:
        role = msgspec.json.decode(message.get("role", NULL))
        if "parts" in request.history.quirks and is_list(message.get("content", NULL)):
            message["content"] = _parts(message["content"], role, member)
        if role == "assistant":
            _assistant_turn(message, dialect)
            if calls := _CALLS.decode(message.get("tool_calls", NULL)):
                message["tool_calls"] = [_call(each, dialect, signatures) for each in calls]
            elif dialect.tidy and message.get("content", NULL) in _EMPTY:
                message.clear()
        elif id := message.get("tool_call_id"):
            message["tool_call_id"] = _call_id(id, dialect)
    return [message for message in messages if message]


def _assistant_turn(message: Fields, dialect: Dialect) -> None:
    if dialect.reasoning == "strip":
        message.pop("reasoning_content", None)
        message.pop("reasoning", None)
    elif dialect.reasoning == "pad" and message.get("reasoning_content", NULL) in _EMPTY:
        message["reasoning_content"] = " "
    if not dialect.signatures:
        message.pop("extra_content", None)
    if details := message.pop("reasoning_details", None):
        vendor = dialect.encrypted_reasoning
        if vendor and re.search(rb'"format":\s*"' + re.escape(vendor.encode()), details):
            message["reasoning_details"] = details


def _call(call: Fields, dialect: Dialect, signatures: Mapping[str, Any]) -> Fields:
    id = call.get("id", NULL)
    if not dialect.signatures:
        call.pop("extra_content", None)
    elif b"thought_signature" not in bytes(call.get("extra_content", NULL)):
        call["extra_content"] = signatures.get(str(msgspec.json.decode(id)), _FOREIGN_CALL)
    call["id"] = _call_id(id, dialect)
    return call


def _call_id(id: Raw, dialect: Dialect) -> Raw | str:
    """The same in a call and in its result."""
    if (SHORT_IDS if dialect.short_ids else PLAIN_IDS).fullmatch(id):
        return id
    return hashlib.sha256(id).hexdigest()[:9]


def _parts(content: Raw, role: str | None, member: Member) -> object:
    traits = member.traits
    if traits.vision is not False and not traits.dialect.tidy:
        return content
    parts = msgspec.json.decode(content)
    if traits.vision is False:  # only earlier turns' images get this far
        parts = [_NO_IMAGE if "image" in part.get("type", "") else part for part in parts]
    parts = [part for part in parts if part.get("type") != "text" or part.get("text")]
    only_text = all(part.get("type") == "text" for part in parts)
    if parts and only_text and (role == "tool" or traits.vision is False):
        return "\n".join(part["text"] for part in parts)
    return parts


@lru_cache(maxsize=8)
def _plain_tools(tools: bytes) -> Raw:
    def plain(value: Any, holds_names: bool = False) -> Any:
        if isinstance(value, list):
            return [*map(plain, value)]
        if not isinstance(value, dict):
            return value
        return {
            key: plain(item, key == "properties" and not holds_names)
            for key, item in value.items()
            if holds_names or key not in ("$schema", "additionalProperties", "strict")
        }

    return Raw(msgspec.json.encode(plain(msgspec.json.decode(tools))))

"""A client's chat request. What the pool has no need to read stays as the bytes that came."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec
from msgspec import Raw

from hermesctl.inference.history import NULL, History

Fields = dict[str, Any]  # a JSON object whose values are `Raw`, unless we put them there
T = TypeVar("T")
_FIELDS = msgspec.json.Decoder(dict[str, Raw])


@dataclass
class Rejection(Exception):
    """An error for the client, in place of an answer."""

    status: int
    code: str
    message: str
    retry_after: int | None = None

    def body(self) -> bytes:
        with suppress(ValueError, KeyError):  # a member's own error goes back as it came
            return msgspec.json.encode({"error": _FIELDS.decode(self.message)["error"]})
        error: Fields = {"message": self.message, "type": self.code, "code": self.code}
        if self.retry_after is not None:
            error["resets_in_seconds"] = self.retry_after
        return msgspec.json.encode({"error": error})


def malformed(error: Exception) -> Rejection:
    return Rejection(400, "invalid_request_error", f"The body is not a chat request: {error}.")


class _Options(msgspec.Struct):
    include_usage: bool | None = None


class ChatRequest(msgspec.Struct, frozen=True):
    fields: Fields
    history: History
    model: str
    stream: bool
    wants_usage: bool
    max_tokens: int | None

    @classmethod
    def parse(cls, body: bytes, history: Callable[[Raw], History] = History.read) -> "ChatRequest":
        try:
            fields = _FIELDS.decode(body)
            options = read(fields, "stream_options", _Options) or _Options()
            return cls(
                fields,
                history(fields.get("messages", Raw(b"[]"))),
                model=read(fields, "model", str) or "",
                stream=bool(read(fields, "stream", bool)),
                wants_usage=bool(options.include_usage),
                max_tokens=read(fields, "max_completion_tokens", int)
                or read(fields, "max_tokens", int),
            )
        except (ValueError, RecursionError) as error:
            raise malformed(error) from None

    def with_messages(
        self, messages: Raw, history: Callable[[Raw], History] = History.read
    ) -> "ChatRequest":
        fields = self.fields | {"messages": messages}
        return msgspec.structs.replace(self, fields=fields, history=history(messages))

    def plain_messages(self) -> list[dict[str, Any]]:
        return msgspec.json.decode(self.fields["messages"], type=list[dict[str, Any]])

    @property
    def tools_size(self) -> int:
        size = len(self.fields.get("tools", NULL))
        return size if size > len(NULL) else 0

    @property
    def size(self) -> int:
        """The prompt's bytes, with each image at what it costs rather than what it weighs."""
        return self.history.size + self.tools_size


def read(fields: Fields, name: str, kind: type[T]) -> T | None:
    if (raw := fields.get(name, NULL)) == NULL:
        return None
    try:
        return msgspec.json.decode(raw, type=kind)
    except msgspec.ValidationError as error:
        raise ValueError(f"`{name}`: {error}") from None

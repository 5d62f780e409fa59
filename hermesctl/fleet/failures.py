"""The one function that turns any backend's failure into a kind and a reset time."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, Literal

import msgspec

from hermesctl.fleet import resets, wordings

Kind = Literal[
    "ok",
    "hard_quota",
    "rate_limit",
    "no_credit",
    "bad_key",
    "context_too_long",
    "overloaded",
    "model_gone",
    "bad_request",
]
LABELS: dict[Kind, str] = {
    "ok": "works",
    "hard_quota": "out of quota",
    "rate_limit": "rate limited",
    "no_credit": "out of credit",
    "bad_key": "key or sign-in refused",
    "context_too_long": "request too large",
    "overloaded": "busy or down",
    "model_gone": "model not available",
    "bad_request": "request refused",
}
OF_THE_KEY = ("hard_quota", "rate_limit", "no_credit", "bad_key")  # another key may work
_HOUR = 3600
_LONGEST_ERROR = 8000  # characters of a reply that the rules read


class Outcome(msgspec.Struct, frozen=True):
    kind: Kind
    reset_seconds: int | None = None
    detail: str = ""  # the backend's own words

    @property
    def ok(self) -> bool:
        return self.kind == "ok"


OK = Outcome("ok")


def classify(status: int, headers: Mapping[str, str], body: str, provider: str = "") -> Outcome:
    """Judge an HTTP reply, or with status 0 an error's text alone.

    A 200 is a failure only if it carries an error object: an answer may be about errors.
    """
    payloads = _payloads(body)
    if 200 <= status < 300:
        errors = [p for p in payloads if _is_error(p)]
        if payloads and not errors:
            return OK
        payloads, status = errors, 0
    fields = dict(list(_fields(payloads[:1]))[::-1])  # of equal names, the outermost wins
    detail = " ".join(str(fields.get("message") or fields.get("error") or body[:300]).split())
    listed = ". ".join(f"{name} {value}" for name, value in _fields(payloads[:1]))
    prose = (listed or body)[:_LONGEST_ERROR]
    headers = {name.lower(): value for name, value in headers.items()}
    words = wordings.ADVICE.sub("", _words(prose))
    reset = resets.seconds_until_reset(headers, fields, prose, provider)
    kind = _kind(status or _stated_status(words), words, headers, reset)
    if kind == "hard_quota":
        reset = resets.calendar_reset(headers, prose) or reset
    waits = kind in ("hard_quota", "rate_limit", "overloaded")
    return Outcome(kind, reset if waits else None, detail[:300])


def _kind(status: int, words: str, headers: Mapping[str, str], reset: int | None) -> Kind:
    """The status alone never decides: most providers use 429 or 400 for several of these."""
    if status in (400, 422) and wordings.MALFORMED.search(words) and "context" not in words:
        return "bad_request"
    if status == 413 or (wordings.TOO_LONG.search(words) and not _is_paced(status, words)):
        return "context_too_long"
    if kind := _shortage(status, words, headers, reset):
        return kind
    if wordings.MODEL_DENIED.search(words):
        return "model_gone"
    if status == 401 or (wordings.BAD_KEY.search(words) and status != 429 and status < 500):
        return "bad_key"
    if wordings.BUSY.search(words) or status >= 500 or status == 408:
        return "overloaded"
    if wordings.OF_THE_REQUEST.search(words) and status != 429:
        return "bad_request"
    if wordings.MODEL_GONE.search(words) or status in (404, 410):
        return "model_gone"
    if "plan and billing" in words and not re.search("resource exhausted|google", words):
        return "no_credit"
    soon = reset is not None and reset < _HOUR
    is_rate = status == 429 and (soon or wordings.RAISABLE.search(words))
    if (wordings.QUOTA.search(words) or wordings.YOUR_LIMIT.search(words)) and not is_rate:
        return "hard_quota"
    if status == 429 or wordings.THROTTLED.search(words):
        return "rate_limit" if reset is None or soon else "hard_quota"
    by_status: dict[int, Kind] = {0: "overloaded", 402: "no_credit", 403: "bad_key"}
    return by_status.get(status, "bad_request")


def _is_paced(status: int, words: str) -> bool:
    """Too many tokens for what is left of this minute, and not for a whole one."""
    return status == 429 and "too large" not in words and bool(wordings.THROTTLED.search(words))


def _shortage(
    status: int, words: str, headers: Mapping[str, str], reset: int | None
) -> Kind | None:
    """What ran out, if the reply says. Money does not come back, and an allowance does."""
    if "#token limit" in words:  # Alibaba words its minute's limit as OpenAI does an empty purse
        return "rate_limit"
    is_broke = wordings.EMPTY_PURSE.search(words)
    if is_broke and not (reset or wordings.RENEWED.search(words)):
        return "no_credit"
    spent_hour = any(
        n.endswith("-1h") and "remaining" in n and v == "0" for n, v in headers.items()
    )
    is_long = (reset or 0) >= _HOUR or wordings.LONG_WINDOW.search(words)
    is_spent = (wordings.SPENT if status < 500 else wordings.QUOTA).search(words)
    if spent_hour or (is_long and is_spent):
        return "hard_quota"
    if wordings.SHORT_WINDOW.search(words) and status in (0, 402, 403, 429):
        return "rate_limit"
    is_free_tier = wordings.FREE_SPENT.search(words)
    if (is_broke or wordings.PAY.search(words)) and not (is_free_tier and status == 429):
        return "no_credit"
    return "hard_quota" if is_free_tier or (status == 401 and "quota exceeded" in words) else None


def _payloads(body: str) -> list[Any]:
    """The JSON in a body, or in each event of a stream."""
    found = []
    for text in [body, *re.findall(r"(?m)^data: ?(.+)$", body)]:
        with suppress(ValueError, RecursionError):
            payload = json.loads(text)
            found += payload if isinstance(payload, list) else [payload]
    return [payload for payload in found if isinstance(payload, dict)]


def _is_error(payload: dict[str, Any]) -> bool:
    choices = payload.get("choices")
    failed = isinstance(choices, list) and any(
        isinstance(c, dict) and (c.get("error") or c.get("finish_reason") == "error")
        for c in choices
    )
    flat = "choices" not in payload and "code" in payload and payload.keys() & {"message", "msg"}
    named = "error" in (payload.get("type"), payload.get("object"))
    wrapped = payload.get("base_resp")  # MiniMax's
    coded = isinstance(wrapped, dict) and wrapped.get("status_code")
    return bool(payload.get("error") or failed or flat or named or coded)


def _fields(value: Any, name: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Every leaf with its name, also those of JSON that a relay wrapped in a string."""
    if depth > 12 or name in ("content", "delta"):
        return
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        value = _payloads(value) or value
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _fields(item, str(key).lower(), depth + 1)
    elif isinstance(value, list):
        for item in value:
            yield from _fields(item, name, depth + 1)
    elif value not in (None, ""):
        yield name, value


def _words(prose: str) -> str:
    """Lower case, links dropped, and `PerDay`, `per_day` and `per-day` all read as `per day`."""
    unlinked = re.sub(r"https?://[^\s#]+", " ", prose)
    return re.sub(r"[\s_\"'’`:-]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unlinked)).lower()


def _stated_status(words: str) -> int:
    stated = re.search(r"(?:^|\b(?:http|status|code|error) |\()([45]\d\d)\b", words)
    return int(stated[1]) if stated else 0

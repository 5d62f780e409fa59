"""What Hermes's `agent.log` says about its calls to brains, and about its crons."""

import ast
import json
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Literal

from hermesctl.hermes.brains import Brain, Brains
from hermesctl.hermes.config import as_mapping
from hermesctl.hermes.home import Home

Happening = Literal[
    "answered",
    "failed",  # one attempt
    "gave_up",  # the whole turn, fallbacks included
    "hung",
    "no_credential",  # the primary, before any call was made
    "fell_back",
    "began_on_fallback",  # after `no_credential`
    "cron_failed",
]
_RECORD = re.compile(
    r"(?m)^(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d,\d{3}) [A-Z]+(?: \[[^\]\n]{0,200}\])?"
    r" ([\w.]+): (.{0,4000})"
)
_PLACE = r"provider=(?P<provider>\S*) base_url=(?P<url>\S*)"
_MODEL = r"model=(?P<model>[^\s,)]+)"
_CLIENT = re.compile(rf"OpenAI client created .*? {_PLACE} {_MODEL}")
_WHOLE_REPLY = re.compile(r"Streaming failed before delivery: Error code: \d+ - (.+)")
# Each is matched from the start of a record, so a chat that quotes one counts for nothing.
_PATTERNS: dict[Happening, str] = {
    "answered": rf"API call #\d+: {_MODEL} provider=(?P<provider>\S+)",
    "hung": r"(?P<text>(Stream|Non-streaming API call|Bedrock stream) stale for \d+s"
    rf"|Codex stream produced no \w+( events)?).*?{_MODEL}"
    r"|Stream \w+ on attempt .*? base_url=(?P<url>\S*)"
    r" error_type=(?P<error>ReadTimeout|APITimeout)",
    "failed": rf"API call failed \(attempt [^)]*\) error_type=(?P<error>\w+) .*?{_PLACE}"
    rf" {_MODEL} summary=(?P<text>.*)",
    "gave_up": r"(\[\S+\] )?API call failed after \d+ retries\. (?P<text>.*) \| "
    rf"provider=(?P<provider>\S*) {_MODEL}",
    "no_credential": r"(Primary provider (rate-limited \(429\)|auth failed)(: | \()"
    r"|Job '[^']*': primary (auth failed \(|provider resolve failed \(auth: ))"
    r"(?P<text>.*)((\),| —) trying fallback|\)\. Falling back to )",
    "fell_back": r"Fallback activated: (?P<name>\S+) → (?P<model>\S+) \((?P<provider>\S+)\)",
    "began_on_fallback": rf"Fallback provider resolved: (?P<provider>\S+) {_MODEL}",
    "cron_failed": r"Job '(?P<name>.*?)' failed: (?P<text>.*)",
}
_LOGGERS = ("agent.", "run_agent", "gateway.run", "cron.scheduler", "hermes_cli.runtime_provider")
_ZONE_STEP, _SLACK = 900, 10


@dataclass(frozen=True)
class Event:
    what: Happening
    at: float
    provider: str = ""
    model: str = ""
    url: str = ""
    text: str = ""
    error: str = ""  # the class of the exception
    name: str = ""  # a cron's, or that of the model which a fallback stands in for
    body: str = ""  # the provider's whole reply, where the log has it

    @property
    def status(self) -> int:
        stated = re.match(r"HTTP ([45]\d\d)\b", self.text)
        return int(stated[1]) if stated else 0

    def brain(self, brains: Brains) -> Brain | None:
        """The brain it is about. The log calls every named endpoint `custom`."""
        if self.what == "no_credential":
            return brains.of(brains.primary) if brains.primary else None
        id = self.provider and brains.config.provider_id(self.provider)  # some lines name none
        if id in brains.available:
            return brains.available[id]
        routed = [
            brains.of(r) for r in brains.routes if brains.config.expand(r.model) == self.model
        ]
        if self.url and id in ("custom", ""):
            routed = [b for b in [*routed, *brains.available.values()] if b.is_at(self.url)]
        return next((b for b in routed if id in ("", b.snapshot)), None)


def agent_log(home: Home) -> Path:
    return home.path / "logs/agent.log"


def is_detailed(home: Home) -> bool:
    """Whether Hermes logs its answers and fallbacks too, and not only its failures."""
    level = as_mapping(home.document().data.get("logging")).get("level") or "INFO"
    return str(level).upper() in ("DEBUG", "INFO")


class LogReader:
    """Turns lines into events, filling in from earlier lines what later ones leave out."""

    def __init__(self) -> None:
        self._urls: dict[tuple[str, str], str] = {}
        self._reply = ""

    def events(self, text: str, written_at: float) -> list[Event]:
        found: list[Event] = []
        newest = 0.0
        for stamp, logger, message in _RECORD.findall(text):
            try:
                at = datetime.fromisoformat(stamp).timestamp()
            except ValueError:
                continue
            # A line out of order is one that a longer record quotes, such as a tool's output.
            if at > newest - _SLACK and logger.startswith(_LOGGERS):
                found += filter(None, [self._event(message, at)])
            newest = max(newest, at)
        # Stamps are in Hermes's time zone, which in a container is often not ours.
        shift = round((written_at - newest) / _ZONE_STEP) * _ZONE_STEP
        if not shift or abs(shift) > 86400 or abs(written_at - newest - shift) > _SLACK:
            return found
        return [replace(event, at=event.at + shift) for event in found]

    def _event(self, message: str, at: float) -> Event | None:
        if client := _CLIENT.match(message):
            self._urls[client["provider"], client["model"]] = client["url"]
        elif reply := _WHOLE_REPLY.match(message):
            self._reply = reply[1]
        for what, pattern in _PATTERNS.items():
            if match := re.match(pattern, message):
                event = Event(what, at, **match.groupdict(""))
                url = event.url or self._urls.get((event.provider, event.model), "")
                if what == "failed" and "Timeout" in event.error:
                    return replace(event, what="hung")
                return replace(event, url=url, body=self._body(event) if what == "failed" else "")
        return None

    def _body(self, failure: Event) -> str:
        """A summary leaves out the reset time, which the line before it has, as a Python value."""
        reply, self._reply = self._reply, ""
        summary = json.dumps(failure.text.partition(": ")[2][:40])[1:-1]
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            body = json.dumps(ast.literal_eval(reply))
            return body if summary in body else ""  # else it is another chat's
        return ""

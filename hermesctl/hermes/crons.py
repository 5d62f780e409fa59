"""Hermes's cron jobs: `cron/jobs.json`, and the drift guard that skips some of them."""

import json
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo
from pathlib import Path

import msgspec

from hermesctl.hermes.config import Json, Route, as_mapping
from hermesctl.hermes.lenient import epoch
from hermesctl.state.errors import Refusal, did_you_mean
from hermesctl.state.yaml_tree import BOM

Snapshots = tuple[str, str]  # the provider and model of the primary
GUARD_REMOVED_IN = (0, 21, 2)
_NO_SNAPSHOTS: Json = {"provider_snapshot": None, "model_snapshot": None}


@dataclass(frozen=True)
class Cron:
    """A view of one job. Changes go to `fields`, so that unknown ones stay."""

    fields: Json
    is_guarded: bool = True  # else Hermes runs it on its snapshots, or ignores them

    def text(self, name: str) -> str:
        return str(self.fields.get(name) or "").strip()

    @property
    def id(self) -> str:
        return self.text("id")

    @property
    def name(self) -> str:
        return self.text("name") or self.id

    @property
    def is_paused(self) -> bool:
        return not self.fields.get("enabled", True) or self.text("state") == "paused"

    @property
    def is_finished(self) -> bool:
        return self.text("state") == "completed"

    @property
    def is_pinned(self) -> bool:
        return bool(self.text("provider") or self.text("model") or self.text("base_url"))

    @property
    def route(self) -> Route | None:
        """The provider that the owner pinned it to, if any."""
        provider, url = self.text("provider"), self.text("base_url")
        if not (provider or url):
            return None
        return Route(provider or "custom", self.text("model"), {"base_url": url} if url else {})

    @property
    def next_run(self) -> float:
        return 0 if self.is_paused else epoch(self.fields.get("next_run_at"))

    @property
    def last_run(self) -> float:
        return epoch(self.fields.get("last_run_at"))

    @property
    def did_fail(self) -> bool:
        return self.text("last_status") in ("error", "blocked_config")

    @property
    def failure(self) -> str:
        """Why its last run failed, or did not reach the owner. Empty if it went well."""
        if self.did_fail:
            return self.text("last_error") or "Hermes gives no reason."
        undelivered = self.text("last_delivery_error")
        return undelivered and f"It ran, but its result was not delivered: {undelivered}"

    @property
    def was_skipped(self) -> bool:
        return "Skipped to prevent unintended spend" in self.failure

    @property
    def needs_brain(self) -> bool:
        return not self.fields.get("no_agent")

    def drift(self, snapshots: Snapshots) -> Json:
        """The snapshot fields that would make Hermes skip the job, with their right values."""
        stale = {}
        for axis, current in zip(("provider", "model"), snapshots, strict=True):
            recorded = self.text(f"{axis}_snapshot").lower()
            resolves_itself = axis == "provider" and self.text("base_url")
            follows = recorded and current and not self.text(axis) and not resolves_itself
            if follows and recorded != current.lower():
                stale[f"{axis}_snapshot"] = current
        # With none it follows the primary. Run on the snapshot `custom`, it would reach no brain.
        return _NO_SNAPSHOTS if stale and not self.is_guarded else stale

    def pin(self, provider: str, model: str, base_url: str | None) -> None:
        self.fields.update(provider=provider, model=model, base_url=base_url)
        self.fields.update(_NO_SNAPSHOTS)

    def unpin(self, snapshots: Snapshots) -> None:
        self.fields.update(provider=None, model=None, base_url=None)
        provider, model = snapshots if self.is_guarded else ("", "")
        self.fields.update(provider_snapshot=provider or None, model_snapshot=model or None)

    def pause(self, zone: tzinfo | None) -> None:
        if not self.is_paused:
            self.fields.update(enabled=False, state="paused", paused_at=_now(zone).isoformat())

    def resume(self, zone: tzinfo | None) -> None:
        if self.is_paused:
            next_run = self._first_run_after(_now(zone)).isoformat()
            self.fields.update(enabled=True, state="scheduled", next_run_at=next_run)
            self.fields.update(paused_at=None, paused_reason=None)

    def make_due(self, zone: tzinfo | None) -> None:
        self.fields["next_run_at"] = _now(zone).isoformat()

    def _first_run_after(self, now: datetime) -> datetime:
        from croniter import croniter

        schedule = as_mapping(self.fields.get("schedule"))
        try:
            if schedule.get("kind") == "interval":
                return now + timedelta(minutes=schedule["minutes"])
            if schedule.get("kind") == "cron":
                return croniter(schedule["expr"], now).get_next(datetime)
            once = datetime.fromisoformat(schedule["run_at"])
        except (KeyError, TypeError, ValueError):
            raise Refusal(
                f"The schedule of {self.name} is of a kind that only Hermes can read. "
                f"Run `hermes cron resume {self.id}`."
            ) from None
        if once.timestamp() < now.timestamp():
            raise Refusal(f"{self.name} was a one-off whose time has passed. Create it again.")
        return once


class CronFile:
    """The parsed file. Its `jobs` may be changed in place and rendered again."""

    def __init__(self, text: str, path: Path, is_guarded: bool = True) -> None:
        self._text = text
        try:
            self._root = json.loads(text.removeprefix(BOM).rstrip() or "[]", strict=False)
        except json.JSONDecodeError as error:
            raise Refusal(f"{path} does not parse: line {error.lineno}: {error.msg}.") from None
        except RecursionError:
            raise Refusal(f"{path} does not parse: it is nested too deeply.") from None
        jobs = self._root.get("jobs", []) if isinstance(self._root, dict) else self._root
        if not isinstance(jobs, list):
            raise Refusal(f"{path} holds no list of jobs, so it is left alone.")
        self.jobs = [Cron(job, is_guarded) for job in jobs if isinstance(job, dict)]

    def find(self, typed: str) -> Cron:
        """By id, name, or the start of either."""
        word = typed.strip().lower()
        for matches in (
            [job for job in self.jobs if word == job.id.lower()],
            [job for job in self.jobs if word == job.name.lower()],
            [j for j in self.jobs if j.id.startswith(word) or j.name.lower().startswith(word)],
        ):
            if len(matches) == 1:
                return matches[0]
            if matches:
                options = ", ".join(f"{job.name} ({job.id})" for job in matches[:8])
                raise Refusal(f"{typed} could mean {options}. Use the id.")
        hint = did_you_mean(word, [job.name.lower() for job in self.jobs])
        raise Refusal(f"There is no cron called {typed}.{hint or ' /cli-crons lists them.'}")

    def repin(self, snapshots: Snapshots) -> list[Cron]:
        """Let unpinned jobs follow the primary, paused ones too: resuming does not refresh them."""
        moved = []
        for job in self.jobs:
            if stale := job.drift(snapshots):
                job.fields.update(stale)
                moved.append(job)
        return moved

    def render(self) -> str:
        """The file in the layout it had, which is Hermes's own unless someone edited it."""
        body = self._text.removeprefix(BOM)
        second_line = body.lstrip().partition("\n")[2]
        margin = second_line[: len(second_line) - len(second_line.lstrip(" \t"))]
        compact = json.dumps(self._root, ensure_ascii=body.isascii())
        # The standard library indents in pure Python, ten times more slowly.
        text = msgspec.json.format(compact, indent=len(margin))
        if "\t" in margin:
            text = json.dumps(self._root, ensure_ascii=body.isascii(), indent=margin)
        if "\r\n" in body:
            text = text.replace("\n", "\r\n")
        return BOM * self._text.startswith(BOM) + text + body[len(body.rstrip()) :]


def _now(zone: tzinfo | None) -> datetime:
    return datetime.now().astimezone(zone)

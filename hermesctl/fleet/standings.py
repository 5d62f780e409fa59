"""Each brain with the model it would use and its health, ranked for a rescue."""

import sqlite3
import typing
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from hermesctl.fleet.failures import LABELS
from hermesctl.fleet.health import Health, HealthBook, backend_id, marked_outcome
from hermesctl.fleet.scores import UNSCORED, Score, Scores
from hermesctl.hermes.brains import Brain, Brains
from hermesctl.hermes.config import Route
from hermesctl.hermes.home import Home
from hermesctl.hermes.providers import Tier
from hermesctl.state.database import Database

_TIERS = typing.get_args(Tier)  # cheapest first


@dataclass(frozen=True)
class Standing:
    brain: Brain
    model: str  # empty: the owner has to pick one
    health: Health | None
    score: Score = UNSCORED

    @property
    def is_down(self) -> bool:
        return bool(self.health and (self.health.is_resting or self.health.kind == "model_gone"))

    @property
    def is_verified(self) -> bool:
        return bool(self.health and self.health.kind == "ok")

    @property
    def title(self) -> str:
        return f"{self.brain.name} ({self.model})" if self.model else self.brain.name

    @property
    def mark(self) -> str:
        return "🔴" if self.is_down else "🟢" if self.is_verified else "⚪"

    def describe(self) -> str:
        return (self.health.describe() if self.health else "not tested") + self.score.note

    def as_data(self) -> dict[str, Any]:
        health = self.health
        return {
            "provider": self.brain.provider,
            "name": self.brain.name,
            "model": self.model,
            "tier": self.brain.tier,
            "eval_rate": self.score.rate if self.score.counted else None,
            "kind": health and health.kind,
            "label": health and LABELS[health.kind],
            "is_down": self.is_down,
            "checked_at": health and health.checked_at,
            "rests_until": health.rests_until if health and health.is_resting else None,
        }


@dataclass(frozen=True)
class Overview:
    primary: Standing | None
    chain: list[Standing]
    ranked: list[Standing]  # every brain, best first

    @property
    def alternatives(self) -> list[Standing]:
        return [s for s in self.ranked if not self.primary or s.brain.id != self.primary.brain.id]

    @property
    def healthy(self) -> list[Standing]:
        """The alternatives that are not known to be down."""
        return [each for each in self.alternatives if not each.is_down]


class Standings:
    def __init__(self, health: HealthBook, database: Database, scores: Scores) -> None:
        self._health, self._database, self._scores = health, database, scores

    async def overview(self, home: Home) -> Overview:
        brains, books = home.brains(), await self._health.all()
        used, scores = await self._last_models(home), self._scores.all()

        def standing(brain: Brain, model: str) -> Standing:
            id = backend_id(home, brain)
            health = _health(brain, model, books.get(id))
            return Standing(brain, model, health, scores.get((id, model), UNSCORED))

        def of_route(route: Route) -> Standing:
            return standing(brains.of(route), brains.config.expand(route.model))

        everyone = [standing(b, _usual_model(brains, b, used)) for b in brains.available.values()]
        everyone.sort(key=_rank)
        primary = of_route(brains.primary) if brains.primary else None
        return Overview(primary, [*map(of_route, brains.config.chain)], everyone)

    async def model_for(self, home: Home, brain: Brain, typed: str = "") -> str:
        """The one typed, else the one last used with the brain, else its default, else nothing."""
        brains, used = home.brains(), await self._last_models(home)
        return brains.find_model(brain, typed) or _usual_model(brains, brain, used)

    async def note_use(self, home: Home, models: dict[str, str]) -> None:
        used = await self._last_models(home) | {id: m for id, m in models.items() if m}
        with suppress(sqlite3.Error):  # the switch is made, and must not be reported as failed
            await self._database.remember(f"last models:{home.profile}", used)

    async def _last_models(self, home: Home) -> dict[str, str]:
        return dict(await self._database.recall(f"last models:{home.profile}", {}))


def _rank(each: Standing) -> tuple[bool, bool, bool, int, float]:
    """The cheapest that works, unless its evals show that it cannot do the work."""
    tier = _TIERS.index(each.brain.tier)
    return each.is_down, not each.is_verified, each.score.is_weak, tier, -each.score.merit


def _usual_model(brains: Brains, brain: Brain, used: dict[str, str]) -> str:
    routes = [route for route in brains.routes if brains.of(route).id == brain.id]
    current = [route.model for route in routes if route is brains.primary]
    models = [*current, used.get(brain.id), *(route.model for route in routes), brain.default_model]
    return brains.config.expand(next(filter(None, models), ""))


def _health(brain: Brain, model: str, ours: Health | None) -> Health | None:
    """Our own record, or Hermes's mark on the brain's accounts if that is newer."""
    if ours and ours.kind == "model_gone" and ours.model != model:
        ours = None
    account = brain.first_back
    if not account or (ours and ours.checked_at > account.marked_at):
        return ours
    mark, at = marked_outcome(account, brain), account.marked_at
    until = 2.0**40 if account.is_dead else account.rests_until
    return Health(brain.id, model, mark.kind, mark.detail, at, until, not account.is_dead, None)

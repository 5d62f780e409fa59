"""Which members a request goes to, in which order, and why."""

import re
from contextlib import suppress

import msgspec

from hermesctl.hermes import pool
from hermesctl.hermes.brains import Brain
from hermesctl.hermes.home import Home
from hermesctl.inference.classifier import FOLLOW_UP, Classifier, Verdict
from hermesctl.inference.members import Member
from hermesctl.inference.request import ChatRequest, Rejection
from hermesctl.inference.rosters import Roster, Rosters
from hermesctl.inference.routes import DEFAULT, VISION
from hermesctl.state.errors import Refusal

_MOST_FOLLOW_UPS = 12
# Hermes puts notes in brackets ahead of a cron's prompt, a quoted reply or a retry.
_NOTES = re.compile(
    r"(?s)\s*(?:\[(?:IMPORTANT|System|SYSTEM|Replying to|Note)\b.*?\](?:\n+|\s*$))*"
)


class Choice(msgspec.Struct, frozen=True):
    category: str  # empty: nothing is routed
    reason: str
    members: list[Member]
    is_pooled: bool = True  # False: the client named the one member


class Router:
    def __init__(self, rosters: Rosters, classifier: Classifier) -> None:
        self._rosters, self._classifier = rosters, classifier

    async def choose(self, home: Home, request: ChatRequest) -> Choice:
        try:
            roster = await self._rosters.serving(home)
        except Refusal as problem:
            raise Rejection(503, "pool_unavailable", str(problem)) from None
        name, _, category = (request.model or pool.NAME).lower().partition("/")
        if name != pool.NAME:
            choice = Choice("", "asked for by name", [self._named(home, roster, request)], False)
        elif category and category not in (*roster.routes, DEFAULT):
            known = ", ".join(f"pool/{each}" for each in roster.routes) or "none"
            why = roster.refused_routes.get(category) or f"It has: {known}."
            raise Rejection(404, "model_not_found", f"The pool has no route {category}. {why}")
        elif category:
            choice = _choice(roster, category, "asked for by name")
        elif not roster.routes:
            choice = Choice("", "no model_routing block", roster.members)
        elif request.history.turn_has_image and VISION in roster.routes:
            choice = _choice(roster, VISION, "the turn has an image")
        else:
            choice = await self._by_text(roster, request)
        if not choice.members:
            raise Rejection(429, "pool_empty", "The pool has no members. Use /cli-pool add.")
        await self._rosters.listed()
        return choice

    async def explain(self, roster: Roster, text: str) -> Verdict:
        return await self._classifier.classify(roster.examples, _question(text), patient=True)

    async def _by_text(self, roster: Roster, request: ChatRequest) -> Choice:
        """A tool loop adds no user turn, so it gets the same verdict again, from memory."""
        for back, turn in enumerate(request.history.turns[: -_MOST_FOLLOW_UPS - 1 : -1]):
            prefix = "follows a turn that " if back else "the turn "
            if turn.has_image and VISION in roster.routes:
                return _choice(roster, VISION, prefix + "has an image")
            verdict = await self._classifier.classify(roster.examples, _question(turn.text))
            if verdict.category != FOLLOW_UP:
                return _choice(roster, verdict.category, prefix + verdict.reason)
        return _choice(roster, DEFAULT, "the turn names no task")

    def _named(self, home: Home, roster: Roster, request: ChatRequest) -> Member:
        for member in [*roster.members, *roster.routes.values()]:
            if member.id == request.model:
                return member
        provider, _, model = request.model.partition("/")
        try:
            if former := self._pinned_provider(home, roster, request.model):
                return self._rosters.member(home, roster, former, request.model)
            if not model:
                raise Refusal("Use pool, pool/<category> or <provider>/<model>.")
            return self._rosters.member(home, roster, roster.brains.find(provider), model)
        except Refusal as problem:
            message = f"There is no model {request.model[:200]}. {problem}"
            raise Rejection(404, "model_not_found", message) from None

    def _pinned_provider(self, home: Home, roster: Roster, model: str) -> Brain | None:
        """A cron pinned to a model and no provider asks us for it now, and means the old brain."""
        former = roster.brains.available.get(roster.lineup.former_primary)
        with suppress(Refusal):
            pins = [job.fields for job in home.crons().jobs if not job.fields.get("provider")]
            return former if any(pin.get("model") == model for pin in pins) else None
        return None


def _choice(roster: Roster, category: str, reason: str) -> Choice:
    """The category's own model, then the default one, then the members."""
    routed = [roster.routes[name] for name in (category, DEFAULT) if name in roster.routes]
    return Choice(category, reason, list(dict.fromkeys([*routed, *roster.members])))


def _question(text: str) -> str:
    notes = _NOTES.match(text, 0, 4000)
    return text[notes.end() if notes else 0 :].partition(f"\n\n{pool.BRIEF_MARK} ")[0]

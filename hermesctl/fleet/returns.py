"""Temporary switches: what each goes back to, and when."""

import time

import msgspec

from hermesctl.fleet.switching import plan_switch
from hermesctl.hermes.brains import Brain, Brains
from hermesctl.hermes.draft import Draft
from hermesctl.hermes.home import Home
from hermesctl.hermes.journal import Change, Journal
from hermesctl.hermes.undo import is_switch, plan_undo
from hermesctl.state.database import Database
from hermesctl.state.errors import Refusal


class Return(msgspec.Struct):
    home: str
    change: int  # the switch that it takes back
    interim: tuple[str, str, str]  # the identity of the primary meanwhile
    brain: str  # its id
    name: str
    model: str
    due_at: float = 0
    at_reset: bool = False  # so it may go early, once the brain is seen to work
    ordered_at: float = msgspec.field(default_factory=time.time)
    warned: bool = False

    def stands(self, brains: Brains) -> bool:
        """False once the primary is another, whoever changed it."""
        return bool(brains.primary and brains.config.identity(brains.primary) == self.interim)


class Returns:
    def __init__(self, database: Database, journal: Journal) -> None:
        self._database, self._journal = database, journal

    def draft(self, home: Home) -> Return:
        """The way back from the latest switch, with no time set yet."""
        change = self._last_switch(home)
        if change:
            before, after = (
                home.brains_from(home.parse_config(text).data) for text in change.texts["config"]
            )
            if before.primary and after.primary:
                brain, model = before.of(before.primary), before.config.expand(before.primary.model)
                interim = after.config.identity(after.primary)
                found = Return(str(home.path), change.number, interim, brain.id, brain.name, model)
                if found.stands(home.brains()):
                    return found
        raise Refusal("No switch led to this brain, so there is none to go back to.")

    async def all(self) -> list[Return]:
        rows = self._database.peek("SELECT body FROM returns")
        return [msgspec.json.decode(row[0], type=Return) for row in rows]

    async def of(self, home: Home) -> Return | None:
        found = [each for each in await self.all() if each.home == str(home.path)]
        return found[0] if found and found[0].stands(home.brains()) else None

    async def save(self, order: Return) -> None:
        body = msgspec.json.encode(order).decode()
        await self._database.run("INSERT OR REPLACE INTO returns VALUES (?, ?)", order.home, body)

    async def cancel(self, home: Home) -> None:
        await self._database.run("DELETE FROM returns WHERE home = ?", str(home.path))

    def is_overtaken(self, home: Home, order: Return) -> bool:
        latest = self._last_switch(home)
        return not order.stands(home.brains()) or bool(latest and latest.number != order.change)

    def plan(self, draft: Draft, order: Return, brain: Brain) -> None:
        """An undo where that can be, so that a brain that was borrowed leaves the chain again."""
        if self.is_overtaken(draft.home, order):
            raise Refusal("A later switch has cancelled the return.")
        if self._last_switch(draft.home):
            plan_undo(draft, self._journal, order.change)
        if order.stands(draft.brains):
            plan_switch(draft, brain, order.model)
        draft.undoes, draft.summary = None, f"back to {order.name} ({order.model}), as ordered"

    def _last_switch(self, home: Home) -> Change | None:
        changes = (change for change, _ in self._journal.history(home.path))
        return next(filter(is_switch, changes), None)

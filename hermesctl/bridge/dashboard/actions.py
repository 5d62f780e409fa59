"""Runs the page's commands, as the `dashboard` surface."""

import asyncio
import secrets
from collections import defaultdict
from contextlib import nullcontext
from dataclasses import dataclass, field, replace

import msgspec

from hermesctl.commands.dispatch import Dispatcher
from hermesctl.commands.registry import KEYBOARD, Caller, Command, Effect, Registry
from hermesctl.commands.reply import Address, Call, Reply
from hermesctl.commands.setup import Prompts
from hermesctl.hermes.home import Homes
from hermesctl.state.errors import Refusal, UsageError
from hermesctl.state.passes import Holder
from hermesctl.state.secrets import Secrets
from hermesctl.state.supervisor import Supervisor
from hermesctl.state.waiting import at_most

MOST_RUNNING = 20
_LONGEST_POLL = 20  # seconds, well inside what tunnels allow a silent request
_KEPT_SECONDS = 300


class Order(msgspec.Struct):
    call: Call
    profile: str = ""  # the one that the page was showing
    key: str = ""  # kept out of the arguments, which may be shown


@dataclass
class Action:
    """It runs to its end whatever becomes of the connection."""

    holder: Holder
    said: list[Reply] = field(default_factory=list)
    reply: Reply | None = None
    news: asyncio.Event = field(default_factory=asyncio.Event)

    async def tell(self, reply: Reply) -> None:
        self.said.append(reply)
        self.news.set()

    async def wait(self, heard: int) -> None:
        if not self.reply and len(self.said) <= heard:
            self.news.clear()
            await at_most(_LONGEST_POLL, self.news.wait())


@dataclass(frozen=True)
class _Entered:
    """Answers a command's prompt with what the page's key field held."""

    key: str = field(repr=False)

    async def secret(self, question: str) -> str:
        return self.key


class Actions:
    def __init__(
        self,
        registry: Registry,
        dispatcher: Dispatcher,
        homes: Homes,
        known: Secrets,
        supervisor: Supervisor,
    ) -> None:
        self._registry, self._dispatcher, self._homes = registry, dispatcher, homes
        self._secrets, self._supervisor = known, supervisor
        self._actions: dict[str, Action] = {}
        self._turns = defaultdict[Holder, asyncio.Lock](asyncio.Lock)  # changes run in order

    async def read(self, call: Call, holder: Holder, is_public: bool) -> Reply:
        if self._command(call, is_public).effect is not Effect.READS:
            raise UsageError(f"/cli-{call.command} does more than read.")
        return await self._dispatcher.run(call, _caller(holder))

    def start(self, order: Order, holder: Holder, is_public: bool) -> str:
        command, home = self._command(order.call, is_public), self._homes.current()
        if order.profile not in ("", home.profile):
            raise Refusal(f"Commands now act on {home.label}. Nothing was done: look, and retry.")
        home.learn_secrets()
        if self._secrets.mask_within(order.call.arguments) != order.call.arguments:
            raise Refusal("That holds a key or token, so it was not run. Take it out, and retry.")
        if sum(not each.reply for each in self._actions.values()) >= MOST_RUNNING:
            raise Refusal(f"{MOST_RUNNING} actions are still running. Wait for one to end.")
        id, action = secrets.token_hex(8), Action(holder)
        self._actions[id] = action
        caller = replace(_caller(holder), hermes_home=str(home.path), tell=action.tell)

        async def run() -> None:
            async with self._turns[holder] if command.effect is Effect.CHANGES else nullcontext():
                given = {Prompts: _Entered(order.key)}
                action.reply = await self._dispatcher.run(order.call, caller, given)
            action.news.set()
            asyncio.get_running_loop().call_later(_KEPT_SECONDS, self._actions.pop, id)

        self._supervisor.spawn(run())
        return id

    def find(self, id: str, holder: Holder) -> Action:
        if not (action := self._actions.get(id)) or action.holder != holder:
            raise Refusal("hermesctl restarted meanwhile. The history shows if it took effect.")
        return action

    def _command(self, call: Call, is_public: bool) -> Command:
        if not (command := self._registry.commands.get(call.command)):
            raise UsageError("That command has changed since. Reload the page.")
        if is_public and "dashboard" in command.surfaces and command.surfaces <= KEYBOARD:
            raise Refusal(
                "Keys are added and removed only on this machine's own address. "
                "Use the link from `hermesctl dashboard`."
            )
        for each in command.parameters:
            value = call.arguments.get(each.name, each.default)
            try:
                if each.required or value != each.default:
                    msgspec.convert(value, each.type)
            except msgspec.ValidationError:
                raise UsageError(
                    f"The {each.name} is missing or wrong. Usage: {command.usage}"
                ) from None
        return command


def _caller(holder: Holder) -> Caller:
    return Caller("dashboard", holder.who, Address("dashboard", user=holder.user))

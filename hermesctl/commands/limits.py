"""`/cli-limit`: caps on calls, and the warnings as they fill."""

import asyncio
from typing import Annotated, Literal

from hermesctl.commands.alerts.notices import Notices
from hermesctl.commands.registry import Arg, Effect, background, command
from hermesctl.commands.reply import Block, Button, Reply, button, heading
from hermesctl.fleet.backends import Backend, Backends, short_name
from hermesctl.fleet.calendar import Calendar
from hermesctl.fleet.ledger import Allowance, Caps, Ledger
from hermesctl.fleet.subscriptions import PLANS, LedgerSettings, Subscriptions
from hermesctl.fleet.usage.caps import CapWatch, parse_cap
from hermesctl.fleet.usage.meter import Meter
from hermesctl.hermes.home import Home, Homes
from hermesctl.state.errors import Refusal
from hermesctl.state.settings import Settings

_SECONDS_BETWEEN_LOOKS = 5
_HOLDS = "Calls past a cap are refused. You are warned at 80% and 100%."
_EFFECT = {
    "brain": "Where Hermes calls this brain directly, a cap can only warn, at 80% and 100%. "
    "It holds for calls through the pool.",
    "account": "This counts and holds only for calls through the pool: "
    "Hermes does not record which account its direct calls use.",
    "media": f"{_HOLDS} Calls that Hermes's own tools make to it are neither counted nor refused.",
}


def backend_names(home: Home, backends: Backends, /) -> list[str]:
    return [backend.name for backend in backends.all(home) if backend.is_set_up]


@command("limit")
async def show(home: Home, caps: CapWatch, calendar: Calendar, meter: Meter, /) -> Reply:
    """Show the caps, and how full they are."""
    await meter.catch_up(home)
    allowances = caps.allowances()
    lines = [cap_line(home, caps, calendar, each) for each in allowances] or ["None are set."]
    hint = "Set one with /cli-limit <backend> <daily> [hourly] [monthly]."
    return Reply([heading("Caps"), *lines, hint], data={"caps": [*map(vars, allowances)]})


@command("limit set", Effect.CHANGES, implied=True)
async def set_caps(
    home: Home,
    backends: Backends,
    ledger: Ledger,
    caps: CapWatch,
    calendar: Calendar,
    meter: Meter,
    subscriptions: Subscriptions,
    /,
    backend: Annotated[str, Arg("A brain, account, worker or media backend", backend_names)],
    daily: Annotated[str, Arg("Calls a day, such as 500 or 10k. Alone, off lifts every cap")] = "",
    hourly: Annotated[str, Arg("Calls an hour, or off")] = "",
    monthly: Annotated[str, Arg("Calls a month, or off")] = "",
) -> Reply:
    """Cap a backend's calls. With no number, show its caps and a suggestion."""
    found = backends.find(home, backend)
    if not found.is_called and daily.lower() != "off":
        raise Refusal(
            f"hermesctl never calls {found.name}, so it could not count or cap its calls."
        )
    typed = {"hourly": hourly, "daily": daily, "monthly": monthly}
    if given := {window: parse_cap(word) for window, word in typed.items() if word}:
        kept = Caps() if given == {"daily": None} else ledger.caps(found.id)
        await ledger.set_caps(found.id, kept._replace(**given))
    await meter.catch_up(home)
    own, allowances = ledger.caps(found.id), ledger.allowances(found.id)
    blocks: list[Block] = [heading(f"Caps of {short_name(found.id, home)}")]
    blocks += [cap_line(home, caps, calendar, each) for each in allowances] or ["None."]
    if allowances:
        blocks.append(_EFFECT.get(found.kind, _HOLDS))
    for other in backends.all(home):
        if other.is_set_up and other != found and backend.lower() in (other.name, *other.aliases):
            blocks.append(f"For the {other.kind} of that name, type `{other.kind}:{other.name}`.")
    buttons: list[Button] = []
    if shared := subscriptions.sharing(found.id):
        names = " and ".join(short_name(each, home) for each in shared)
        blocks.append(f"It shares a subscription with {names}, so their calls count together.")
        plan = next(id for id in (found.id, *shared) if id.startswith("worker:")).partition(":")[2]
        buttons.append(button("They do not share", "limit share", plan=plan, shared="off"))
    reply = Reply(blocks, buttons, data={"backend": found.id, **own._asdict()})
    if not given and own == Caps() != found.suggested:
        _suggest(reply, found)
    return reply


@command("limit share", Effect.CHANGES)
async def share(
    settings: Settings,
    subscriptions: Subscriptions,
    /,
    plan: Annotated[Literal["codex", "copilot", "claude"], Arg("The subscription")],
    shared: Annotated[Literal["on", "off"], Arg("Off if the two are on different accounts")],
) -> Reply:
    """Say whether a CLI and a brain draw on the same subscription."""
    settings.require_editable(LedgerSettings, "separate", "which plans are shared")
    separate = subscriptions.separate() - {plan} | ({plan} if shared == "off" else set())
    settings.save(LedgerSettings, "separate", sorted(separate))
    verb = "share" if shared == "on" else "no longer share"
    text = f"The {plan} CLI and the {PLANS[plan][0]} brain {verb} their caps and cooldowns."
    return Reply([text], data={"separate": sorted(separate)})


@background
async def cap_warnings(
    homes: Homes, meter: Meter, caps: CapWatch, calendar: Calendar, notices: Notices, /
) -> None:
    tidied = ""
    while True:
        home = homes.current()
        await meter.catch_up(home)
        for allowance, percent in await caps.warnings_due():
            warning = _warning(home, caps, calendar, allowance, percent)
            await notices.warn(warning, home, "caps")
            await caps.note_warning(allowance, percent)
        if tidied != (today := calendar.now().daily):
            await caps.forget_old_hours()
            tidied = today
        await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)


def cap_line(home: Home, caps: CapWatch, calendar: Calendar, allowance: Allowance) -> str:
    share = allowance.used / allowance.cap
    mark = "🔴" if share >= 1 else "🟡" if share >= 0.8 else "🟢"
    line = f"{mark} {short_name(allowance.backend, home)}: {allowance.describe()}"
    if share >= 1:
        return f"{line}, resets {calendar.wall_time(calendar.end_of(allowance.window))}"
    moment = caps.runs_out(allowance)
    return f"{line}, runs out near {calendar.wall_time(moment)}" if moment else line


def _suggest(reply: Reply, backend: Backend) -> None:
    guess = backend.suggested
    figures = {"an hour": guess.hourly, "a day": guess.daily, "a month": guess.monthly}
    listed = ", ".join(f"{cap:,} {period}" for period, cap in figures.items() if cap)
    reply.blocks.append(f"A guess, not the provider's own limit: {listed}.")
    typed = {window: str(cap or "off") for window, cap in guess._asdict().items()}
    reply.buttons.insert(0, button("Use the guess", "limit set", backend=backend.id, **typed))


def _warning(
    home: Home, caps: CapWatch, calendar: Calendar, allowance: Allowance, percent: int
) -> Reply:
    name, is_brain = short_name(allowance.backend, home), allowance.backend.startswith("brain:")
    blocks: list[Block] = [
        heading(f"{name} has reached {percent}% of its {allowance.window} cap"),
        cap_line(home, caps, calendar, allowance),
    ]
    if percent == 100:
        goes_on = "The pool now passes it over, but Hermes's direct calls go on."
        blocks.append(goes_on if is_brain else "Its calls are refused until then.")
    buttons = [button("Usage", "usage"), *[button("Switch brain", "brain")] * is_brain]
    return Reply(blocks, buttons)

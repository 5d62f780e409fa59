"""`/cli-usage`: what each backend and cron has used, and what is left."""

import time
from contextlib import suppress
from functools import partial
from typing import Annotated, Any

import msgspec

from hermesctl.commands.limits import cap_line
from hermesctl.commands.registry import Arg, Caller, command
from hermesctl.commands.reply import Block, File, Reply, Table, button, heading
from hermesctl.fleet import charts
from hermesctl.fleet.backends import short_name
from hermesctl.fleet.calendar import Calendar
from hermesctl.fleet.health import HealthBook
from hermesctl.fleet.ledger import Ledger, Usage
from hermesctl.fleet.standings import Standing, Standings
from hermesctl.fleet.usage.caps import CapWatch
from hermesctl.fleet.usage.meter import Meter
from hermesctl.fleet.usage.periods import Period, PeriodName, as_csv, period_at
from hermesctl.fleet.usage.quotas import Quota, Quotas, Report
from hermesctl.hermes.home import Home
from hermesctl.state import clock
from hermesctl.state.errors import Refusal
from hermesctl.state.settings import Settings
from hermesctl.state.supervisor import Supervisor

When = Annotated[PeriodName, Arg("Today, the last 7 days, or this calendar month")]
_CHART_COLOURS = 6
_MOST_BUTTONS = 8


@command("usage")
async def show(
    home: Home,
    caller: Caller,
    ledger: Ledger,
    meter: Meter,
    caps: CapWatch,
    quotas: Quotas,
    health: HealthBook,
    calendar: Calendar,
    settings: Settings,
    supervisor: Supervisor,
    /,
    period: When = "today",
    *,
    chart: Annotated[bool, Arg("Save the chart, which a chat always gets")] = False,
) -> Reply:
    """Show calls, tokens and cost by backend, with caps, quota left and a forecast."""
    problems = await meter.catch_up(home)
    shown = period_at(period, calendar.now())
    totals = _ranked(ledger.totals(shown.spans))
    rows = [[short_name(id, home), *_cells(used)] for id, used in totals.items()]
    blocks: list[Block] = [heading(f"Usage {shown.title}")]
    blocks.append(_table(["Backend", "Calls", "Tokens", "Cost", "Failures", "Latency"], rows))
    allowances, reports = caps.allowances(), {}
    with suppress(Refusal):  # a config that does not parse
        reports = await quotas.reports(home)
    resting = [each for each in (await health.all()).values() if each.is_resting]
    sections = {
        "Caps": [cap_line(home, caps, calendar, each) for each in allowances],
        "Quota left": _quota_lines({n: r for n, r in reports.items() if r.quotas}, calendar),
        "Resting": [f"{short_name(each.backend, home)}: {each.describe()}" for each in resting],
    }
    for title, lines in sections.items():
        blocks += ["", heading(title), *lines] if lines else []

    async def drawn() -> Reply:
        try:
            png = await charts.png(settings, "usage", **_series(home, ledger, shown, [*totals]))
        except Refusal as problem:
            return Reply([f"⚠️ {problem}"])
        return Reply([], files=[File("usage.png", png, "photo")])

    async def send_chart() -> None:
        await caller.tell(await drawn())

    if totals and caller.address.is_chat:
        supervisor.spawn(send_chart())  # the text need not wait for it
    picture = await drawn() if totals and chart and not caller.address.is_chat else Reply([])
    others = [name for name in ("today", "week", "month") if name != period]
    buttons = [button(name.title(), "usage", period=name) for name in others]
    buttons += [button("Crons", "usage crons"), button("Quota", "usage quota")]
    buttons.append(button("CSV", "usage csv", period=period))
    data = {
        "period": period,
        "backends": {id: _data(used) for id, used in totals.items()},
        "caps": [
            vars(each)
            | {"name": short_name(each.backend, home), "runs_out_at": caps.runs_out(each)}
            | {"resets_at": calendar.end_of(each.window)}
            for each in allowances
        ],
        "quotas": msgspec.to_builtins(reports),
    }
    if caller.surface == "dashboard":  # which draws its own
        data["chart"] = _series(home, ledger, shown, [*totals])
    blocks += [*(f"⚠️ {each}" for each in problems), *picture.blocks]
    return Reply(blocks, buttons, picture.files, data)


@command("usage csv")
async def export(
    home: Home, ledger: Ledger, meter: Meter, calendar: Calendar, /, period: When = "month"
) -> Reply:
    """Export usage as a spreadsheet, with a line per day and backend."""
    problems = await meter.catch_up(home)
    shown = period_at(period, calendar.now())
    content = as_csv(ledger, shown, partial(short_name, home=home))
    blocks: list[Block] = [f"Usage {shown.title}, by day.", *(f"⚠️ {each}" for each in problems)]
    return Reply(blocks, files=[File(f"usage-{period}-{calendar.now().daily}.csv", content)])


@command("usage quota")
async def quota(home: Home, quotas: Quotas, calendar: Calendar, /) -> Reply:
    """Ask the providers that report it how much quota is left. It spends none."""
    reports = await quotas.reports(home, afresh=True)
    none = (
        "Only OpenRouter, DeepSeek, Codex and Claude plans can be asked, and Hermes has none of "
        "them. For the others, set your own figure with /cli-limit."
    )
    blocks: list[Block] = [heading("Quota left"), *(_quota_lines(reports, calendar) or [none])]
    return Reply(blocks, data={"quotas": msgspec.to_builtins(reports)})


@command("usage crons")
async def crons(
    home: Home, meter: Meter, calendar: Calendar, standings: Standings, /, period: When = "week"
) -> Reply:
    """Rank the crons by what they burn, and offer to pin each to a free brain."""
    problems = await meter.catch_up(home)
    shown = period_at(period, calendar.now())
    totals = meter.cron_totals(home, shown.days[0])
    brains, jobs = home.brains(), {job.id: job for job in home.crons().jobs}
    free = next(filter(_is_free, (await standings.overview(home)).ranked), None)
    rows, buttons = [], []
    for id, (calls, tokens, cost) in totals.items():
        job = jobs.get(id)
        route = job and (job.route or brains.primary)
        brain = brains.of(route) if route else None
        figures = _cells(Usage(calls, input_tokens=tokens, cost=cost))[:3]
        rows.append([job.name if job else id, *figures, f"on {brain.name}" if brain else "deleted"])
        if job and free and not (job.route and brain and brain.id == free.brain.id):
            pin = {"job": id, "provider": free.brain.name, "model": free.model}
            buttons.append(button(f"Pin {job.name} to {free.brain.name}", "crons pin", **pin))
    blocks: list[Block] = [heading(f"Cron usage {shown.title}")]
    blocks.append(_table(["Cron", "Calls", "Tokens", "Cost", "Brain"], rows))
    if rows and not free:
        blocks.append("No free brain is ready to take them. /cli-brain chain free finds some.")
    ranking = [
        dict(zip(("id", "calls", "tokens", "cost"), (id, *t), strict=True))
        for id, t in totals.items()
    ]
    blocks += [f"⚠️ {each}" for each in problems]
    return Reply(blocks, buttons[:_MOST_BUTTONS], data={"crons": ranking})


def _is_free(standing: Standing) -> bool:
    is_free = standing.brain.tier_of(standing.model) in ("free", "local")
    return is_free and bool(standing.model) and not standing.is_down


def _ranked(totals: dict[str, Usage]) -> dict[str, Usage]:
    """The busiest first. A brain's accounts follow it, where more than one was used."""
    ranked: dict[str, Usage] = {}
    for id in sorted(totals, key=lambda id: -totals[id].calls):
        if "#" not in id and any(totals[id]):
            accounts = [each for each in totals if each.startswith(f"{id}#")]
            ranked |= {each: totals[each] for each in [id, *accounts * (len(accounts) > 1)]}
    return ranked


def _table(columns: list[str], rows: list[list[str]]) -> Block:
    """Without the columns that nothing fills."""
    filled = [index for index in range(len(columns)) if any(row[index] for row in rows)]
    header, *body = ([row[index] for index in filled] for row in (columns, *rows))
    return Table(header, body) if rows else "No calls yet."


def _cells(used: Usage) -> list[str]:
    """Each names its unit, since a phone shows no column heads."""
    return [
        f"{used.calls:,} call{'s' * (used.calls != 1)}",
        f"{_rounded(used.tokens)} tokens" if used.tokens else "",
        f"${used.cost:,.2f}" if used.cost >= 0.005 else "under $0.01" if used.cost else "",
        f"{used.failures:,} failed" if used.failures else "",
        "" if used.latency is None else f"{used.latency:.2f} s each",
    ]


def _rounded(count: int) -> str:
    for size, letter in ((10**9, "B"), (10**6, "M"), (10**3, "k")):
        if count >= size * 0.9995:
            return f"{count / size:.3g}{letter}"
    return str(count)


def _data(used: Usage) -> dict[str, Any]:
    names = ("calls", "failures", "input_tokens", "output_tokens", "cost", "latency")
    return {name: getattr(used, name) for name in names}


def _quota_lines(reports: dict[str, Report], calendar: Calendar) -> list[str]:
    def describe(quota: Quota) -> str:
        amount = f"{quota.left:.0f}%" if quota.unit == "%" else f"{quota.left:,.2f} {quota.unit}"
        moments = {"runs out near": quota.runs_out_at, "resets": quota.resets_at}
        ahead = [f"{word} {calendar.wall_time(at)}" for word, at in moments.items() if at]
        return ", ".join([f"{quota.label} {amount}", *ahead])

    lines = []
    for name, report in reports.items():
        age = f" (as of {clock.relative(report.at)})" if time.time() - report.at > 60 else ""
        lines += [f"{name}: {describe(each)}{age}" for each in report.quotas]
        lines += [] if report.quotas else [f"{name}: no answer just now"]
    return lines


def _series(home: Home, ledger: Ledger, period: Period, ranked: list[str]) -> dict[str, Any]:
    bars = [ledger.totals([span]) for span in period.bars]
    backends = [id for id in ranked if "#" not in id]
    named = backends if len(backends) <= _CHART_COLOURS else backends[: _CHART_COLOURS - 1]
    groups = [(short_name(id, home), [id]) for id in named]
    groups += [("others", rest)] if (rest := backends[len(named) :]) else []
    series = [
        (name, [sum(bar[id].calls for id in ids if id in bar) for bar in bars])
        for name, ids in groups
    ]
    title = f"Calls {period.title}, by {'hour' if period.title == 'today' else 'day'}"
    return {"title": title, "labels": [*period.bars.values()], "series": series}

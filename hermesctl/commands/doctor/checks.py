"""The doctor's checks. To add one, write it and add a line to `CHECKS`.

A check takes parts, like a command, and yields what is wrong. None of them calls a model.
"""

import shutil
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from pathlib import Path

from hermesctl.commands.brain import switch_buttons
from hermesctl.commands.reply import Button, button, listing
from hermesctl.fleet.standings import Standings
from hermesctl.fleet.watch.incidents import WatchSettings
from hermesctl.hermes import logs, providers
from hermesctl.hermes.gateway import Gateways
from hermesctl.hermes.good_config import GoodConfigs, config_problem
from hermesctl.hermes.home import Home
from hermesctl.hermes.program import RELOADS_CONFIG, Program
from hermesctl.state.errors import Refusal
from hermesctl.state.owners import PLATFORMS, Owners
from hermesctl.state.settings import Settings
from hermesctl.state.supervisor import Supervisor

_LOW_DISK = 200 << 20
_OVERDUE_SECONDS = 900


@dataclass(frozen=True)
class Finding:
    text: str
    fix: Button
    is_fault: bool = True  # else advice: Hermes works, but could be safer


Findings = AsyncIterator[Finding]


async def hermes(home: Home, program: Program, /) -> Findings:
    get_it = Button("Get Hermes", url="https://github.com/NousResearch/hermes-agent")
    try:
        home.require()
        program.require()
    except Refusal as problem:
        yield Finding(str(problem), get_it)
        return
    if (version := await program.version()) not in RELOADS_CONFIG:
        text = (
            f"hermesctl is tested with Hermes {listing(sorted(RELOADS_CONFIG))}, and this is "
            f"{version or 'a version it cannot read'}. So each switch restarts the gateway."
        )
        yield Finding(text, button("Test the brain", "brain test"), is_fault=False)


async def config(home: Home, configs: GoodConfigs, /) -> Findings:
    if problem := config_problem(home):
        restore = button("Restore last good config", "doctor restore")
        yield Finding(problem, restore if configs.latest(home) else button("Look again", "doctor"))
        return
    configs.keep(home)
    brains, build = home.brains(), button("Build a free-first chain", "brain chain free")
    if not brains.primary:
        yield Finding("Hermes has no brain set.", button("Pick a brain", "brain"))
    for route in brains.routes:
        brain = brains.of(route)
        if brain.id not in providers.catalog() and not brain.base_url:
            text = f"The config names {brain.name}, which is no built-in provider or endpoint."
            remove = button(f"Remove {brain.name}", "brain chain remove", provider=brain.name)
            is_primary = route is brains.primary
            fix = button("Pick a brain", "brain") if is_primary else remove
            # A plugin may provide it, unless it is named as an endpoint.
            yield Finding(text, fix, is_fault=brain.id.startswith("custom"))
    if not brains.config.chain:
        yield Finding("There is no fallback: when the brain fails, Hermes stops.", build, False)
    if not logs.is_detailed(home):
        text = "Hermes logs too little for the watch to see fallbacks. Set logging.level to INFO."
        yield Finding(text, button("Look again", "doctor"), is_fault=False)


async def keys(home: Home, standings: Standings, /) -> Findings:
    overview = await standings.overview(home)
    healthy = switch_buttons(overview.healthy)
    for each in filter(None, [overview.primary, *overview.chain]):
        brain, is_primary = each.brain, each is overview.primary
        test = button(f"Test {brain.name}", "brain test", provider=brain.name, model=each.model)
        provider = providers.catalog().get(brain.id)
        endpoint = home.brains().config.endpoints.get(brain.id.partition("custom:")[2])
        needs_one = bool(provider and provider.key_variables and provider.tier != "local")
        if provider and (needs_one or brain.signs_in) and not brain.accounts:
            text = f"{brain.name} has no key or sign-in. Run `hermesctl keys add {brain.name}`."
            link = Button(f"Get a {brain.name} key", url=provider.get_key)
            # Copilot's sign-in may live where only Hermes looks.
            yield Finding(text, link if link.url else test, brain.id != "copilot")
        elif endpoint and endpoint.key_variable and not (endpoint.key or brain.accounts):
            text = f"{endpoint.key_variable} is not set. Run `hermesctl keys add {brain.name}`."
            yield Finding(text, test)
        elif each.is_down:
            fix = healthy[0] if is_primary and healthy else test
            yield Finding(f"{each.title}: {each.describe()}.", fix, is_primary)
        elif dead := [account.label for account in brain.accounts if account.is_dead]:
            yield Finding(f"{brain.name} needs a new sign-in for {listing(dead)}.", test, False)


async def permissions(home: Home, settings: Settings, /) -> Findings:
    if exposed := exposed_files(home, settings):
        text = f"Other users can read the keys in {listing([str(path) for path in exposed])}."
        yield Finding(text, button("Make them private", "doctor protect"))


async def gateway(home: Home, gateways: Gateways, /) -> Findings:
    state = gateways.state(home)
    if not state.alive:
        text = f"The gateway is {state.describe()}, so Hermes answers no chat and runs no cron."
        yield Finding(text, button("Start gateway", "brain start"))
    elif broken := [f"{n} ({s})" for n, s in state.platforms if s in ("fatal", "retrying")]:
        text = f"The gateway is cut off from {listing(broken)}."
        yield Finding(text, button("Restart", "brain restart"))


async def crons(home: Home, gateways: Gateways, /) -> Findings:
    snapshots = home.brains().snapshots
    try:
        jobs = [job for job in home.crons().jobs if not job.is_paused]
    except Refusal as problem:
        yield Finding(f"{problem} No cron runs until it is mended.", button("Look again", "doctor"))
        return
    if drifted := [job.name for job in jobs if job.drift(snapshots)]:
        text = f"Hermes will skip {listing(drifted)}, as the brain has changed."
        yield Finding(text, button("Re-pin", "crons repin"))
    if failed := [job.name for job in jobs if job.did_fail and not job.drift(snapshots)]:
        text = f"The last run failed: {listing(failed)}."
        yield Finding(text, button("Run them again", "crons rerun"))
    late = [job.name for job in jobs if 0 < job.next_run < time.time() - _OVERDUE_SECONDS]
    if late and gateways.state(home).alive:
        text = f"Overdue although the gateway runs: {listing(late)}."
        yield Finding(text, button("Restart", "brain restart"))


async def hermesctl(
    home: Home, owners: Owners, settings: Settings, supervisor: Supervisor, /
) -> Findings:
    again = button("Look again", "doctor")
    if not any(owners.token(each) and owners.users(each) for each in PLATFORMS):
        text = "No chat is paired, so alerts reach nobody. Run `hermesctl connect telegram`."
        yield Finding(text, button("How to connect", "help", command="connect"), is_fault=False)
    if not supervisor.is_daemon:
        text = "hermesctl is not running, so nothing is watched. Run `hermesctl service install`."
        yield Finding(text, button("About the service", "help", command="service"), is_fault=False)
    elif not settings.read(WatchSettings).enabled:
        yield Finding("The watch is turned off, by watch.enabled.", again, is_fault=False)
    for name, state in supervisor.problems().items():
        yield Finding(f"{name}: {state}", button("Show the log", "logs", log="hermesctl"))
    for problem in set(settings.problems.values()):
        yield Finding(problem, again)
    if (free := shutil.disk_usage(home.path if home.path.is_dir() else "/").free) < _LOW_DISK:
        yield Finding(f"Only {free >> 20} MiB are free on Hermes's disk.", again)


CHECKS: list[tuple[str, Callable[..., Findings]]] = [
    ("Hermes", hermes),
    ("config", config),
    ("keys", keys),
    ("file permissions", permissions),
    ("gateway", gateway),
    ("crons", crons),
    ("hermesctl", hermesctl),
]


def exposed_files(home: Home, settings: Settings) -> list[Path]:
    holders = (home.env_path, home.auth_path, settings.env_path)
    return [path for path in holders if path.exists() and path.stat().st_mode & 0o007]

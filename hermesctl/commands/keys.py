"""`/cli-keys`: the accounts of brains and media backends. A chat can never set a key."""

import itertools
import re
from typing import Annotated, Any

from hermesctl.commands.registry import KEYBOARD, Arg, Caller, Effect, command
from hermesctl.commands.reply import Block, Button, Reply, Text, button, heading, plural
from hermesctl.commands.setup import Prompts
from hermesctl.fleet.backends import Backend, Backends
from hermesctl.fleet.failures import LABELS, Outcome
from hermesctl.fleet.health import HealthBook, account_id, backend_id
from hermesctl.fleet.ledger import Ledger
from hermesctl.fleet.media import MediaCatalog
from hermesctl.fleet.probes import Prober
from hermesctl.fleet.standings import Standings
from hermesctl.hermes import pool, providers
from hermesctl.hermes.brains import Brain
from hermesctl.hermes.changes import Author
from hermesctl.hermes.config import Route
from hermesctl.hermes.credentials import Account, is_usable_key
from hermesctl.hermes.home import Home
from hermesctl.hermes.keys import DEVICE_CODE, Keys, numbered_keys
from hermesctl.media.services import Services
from hermesctl.state import clock
from hermesctl.state.errors import Refusal, UsageError
from hermesctl.state.secrets import Secrets, abbreviate

_LONGEST_KEY = 4096


def provider_names(home: Home, backends: Backends, /) -> list[str]:
    keyed = [b for b in backends.all(home) if b.kind == "brain" or b.key_variable]
    return [backend.name for backend in sorted(keyed, key=lambda b: not b.is_set_up)]


def sign_in_names() -> list[str]:
    return [*DEVICE_CODE]


Provider = Annotated[str, Arg("A brain or media backend", provider_names)]


@command("keys list", implied=True)
async def show(
    home: Home, backends: Backends, health: HealthBook, /, provider: Provider = ""
) -> Reply:
    """List keys and sign-ins, masked, with those that are resting."""
    holders: dict[str, Backend] = {}  # media backends on one host share its key: list that once
    for each in [_find(home, backends, provider)] if provider else backends.all(home):
        holders.setdefault(each.key_variable or each.id, each)
    chosen = [*holders.values()]
    blocks: list[Block] = [heading(f"Keys on {home.label}")]
    buttons: list[Button] = []
    listed: list[dict[str, Any]] = []
    for backend in chosen:
        accounts = _accounts(home, backend) if backend.is_set_up else []
        troubles = [_trouble(health, backend, account) for account in accounts]
        for account, trouble in zip(accounts, troubles, strict=True):
            shown = abbreviate(account.key) if account.key else "signed in"
            line = f"{backend.name}: {account.label} ({shown})" + f" 🔴 {trouble}" * bool(trouble)
            blocks.append(Text(line, "verbatim"))
            listed.append(
                {
                    "backend": backend.id,
                    "provider": backend.name,
                    "label": account.label,
                    "hint": shown,
                    "trouble": trouble,
                }
            )
        if any(troubles):
            buttons.append(button(f"Reset {backend.name}", "keys reset", provider=backend.name))
    blocks += [] if listed else ["None yet."]
    if provider and chosen[0].get_key:
        blocks.append(f"Get one at {chosen[0].get_key}")
    name = chosen[0].name if provider else "<provider>"
    if name in DEVICE_CODE:
        buttons.append(button("Sign in", "keys signin", provider=name))
    else:
        blocks.append(f"Add a key in a terminal, with `hermesctl keys add {name}`.")
    return Reply(blocks, buttons, data={"accounts": listed})


@command("keys add", Effect.CHANGES, surfaces=KEYBOARD, local=True)
async def add(
    home: Home,
    caller: Caller,
    author: Author,
    backends: Backends,
    keys: Keys,
    prompts: Prompts,
    secrets: Secrets,
    prober: Prober,
    standings: Standings,
    ledger: Ledger,
    health: HealthBook,
    media: MediaCatalog,
    services: Services,
    /,
    provider: Provider,
    *,
    label: Annotated[str, Arg("A name for the account, such as work")] = "",
    force: Annotated[bool, Arg("Save it without a live check")] = False,
) -> Reply:
    """Add a key, typed unseen or piped in, after a live check."""
    home.require()
    backend = _find(home, backends, provider)
    if backend.name in DEVICE_CODE:
        return await _sign_in(home, caller, keys, backend.name)
    accounts = _accounts(home, backend)
    _require_takes_keys(home, backend)
    label = _new_label(label, accounts)
    link = f"Get one at {backend.get_key}\n" * bool(backend.get_key)
    wanted = backend.key_variable or "Key"  # it may be the key of a host that serves the backend
    key = _cleaned(await prompts.secret(f"{link}{wanted} for {backend.name}: "))
    secrets.learn(key)
    if twin := next((each for each in accounts if each.key == key), None):
        return Reply([f"{backend.name} already has that key, as {twin.label}."])
    if backend.kind == "media":
        outcome = None if force else await services.try_key(media.find(backend.name), key)
        if outcome and outcome.kind == "bad_key":
            return _refused(backend, outcome)
        name = await keys.add_variable(home, author, backend.key_variable, key)
        for each in backends.all(home):
            if each.key_variable == backend.key_variable:
                await health.wake(each.id)  # it rested for the old key
        return _saved(home, backend, name, outcome)

    brain = _brain(home, backend, key)
    model = await standings.model_for(home, brain)
    model, outcome = (model, None) if force else await prober.try_key(home, brain, model, key)
    if outcome and outcome.kind == "bad_key":
        return _refused(backend, outcome)
    await keys.add_to_pool(home, brain, key, label)
    if outcome:
        await ledger.record(account_id(home, brain, label), model, outcome, admitted=False)
    return _added(home, backend, label, outcome)


@command("keys signin", Effect.SPENDS)
async def sign_in(
    home: Home,
    caller: Caller,
    backends: Backends,
    keys: Keys,
    /,
    provider: Annotated[str, Arg("A provider with a device-code sign-in", sign_in_names)],
) -> Reply:
    """Sign in to a subscription, with a link and a code sent to your private chat."""
    home.require()
    name = _find(home, backends, provider).name
    if name not in DEVICE_CODE:
        raise Refusal(
            f"A sign-in can be relayed only for {', '.join(DEVICE_CODE)}. "
            f"For {name}, run `hermesctl keys add {name}` in a terminal."
        )
    return await _sign_in(home, caller, keys, name)


@command("keys remove", Effect.CHANGES, surfaces=KEYBOARD)
async def remove(
    home: Home,
    author: Author,
    backends: Backends,
    keys: Keys,
    health: HealthBook,
    /,
    provider: Provider,
    account: Annotated[str, Arg("Its label, which a lone account does not need")] = "",
) -> Reply:
    """Remove a key or sign-in."""
    backend = _find(home, backends, provider)
    accounts = _accounts(home, backend)
    named = [each for each in accounts if account.lower() in ("", each.label.lower())]
    if len(named) != 1:
        labels = ", ".join(each.label for each in accounts)
        raise Refusal(f"Name one of: {labels}." if accounts else f"{backend.name} has no key.")
    if backend.kind == "media":
        await keys.remove_variable(home, author, backend.key_variable, named[0].label)
    else:
        await keys.remove_account(home, author, _brain(home, backend), named[0])
    await health.wake(f"{backend.id}#{named[0].label}")  # the next key may take its label
    text = f"Removed {named[0].label} from {backend.name}."
    note = "A running gateway may go on using it until it is restarted."
    return Reply([text, note], [button("Restart", "brain restart")], data={"label": named[0].label})


@command("keys reset", Effect.CHANGES)
async def reset(
    home: Home, backends: Backends, keys: Keys, health: HealthBook, /, provider: Provider
) -> Reply:
    """End the cooldowns of a provider and its accounts, in Hermes too."""
    backend = backends.find(home, provider, ("brain", "media", "worker"))
    buttons = []
    if backend.kind == "brain":
        await keys.reset(home, _brain(home, backend))
        buttons = [button("Test it", "brain test", provider=backend.name)]
    await health.wake(backend.id)
    return Reply([f"{backend.name} is no longer resting, and will be tried again."], buttons)


def _find(home: Home, backends: Backends, typed: str) -> Backend:
    return backends.find(home, typed.rstrip("."), ("brain", "media"))


def _brain(home: Home, backend: Backend, key: str = "") -> Brain:
    """As it would be with `key`, since some providers' address goes by the kind of key."""
    brains, id = home.brains(), backend.id.split(":", 2)[2]
    if key and (listed := providers.catalog().get(id)):
        brains = home.brains_from(brains.config.data, home.env() | {listed.key_variables[0]: key})
    known = (brain for brain in brains.available.values() if backend_id(home, brain) == backend.id)
    return next(known, None) or brains.of(Route(id, ""))


def _accounts(home: Home, backend: Backend) -> list[Account]:
    if backend.kind == "brain":
        ours = home.env().get(pool.KEY_VARIABLE) or None  # Hermes reaches hermesctl with it
        return [each for each in _brain(home, backend).accounts if each.key != ours]
    keys = numbered_keys(home.env(), backend.key_variable) if backend.key_variable else {}
    return [Account(name, key) for name, key in keys.items()]


def _trouble(health: HealthBook, backend: Backend, account: Account) -> str:
    if account.is_dead:
        return "needs a new key or sign-in"
    if not account.usable:
        return f"resting, back {clock.relative(account.rests_until)}"
    records = filter(None, map(health.of, (f"{backend.id}#{account.label}", backend.id)))
    return next((record.describe() for record in records if record.is_resting), "")


def _require_takes_keys(home: Home, backend: Backend) -> None:
    if backend.kind == "media":
        if not backend.key_variable:
            raise Refusal(f"{backend.name} needs no key.")
        return
    id = _brain(home, backend).id
    listed = providers.catalog().get(id)
    if listed and not listed.key_variables:
        raise Refusal(f"{id} takes no key. Set it up with `hermes model`.")
    if not (listed or id.startswith("custom:")):
        raise Refusal(
            f"Hermes pools keys only for named endpoints. List {backend.name} under "
            f"`providers:` in {home.config_path}, then add the key to that name."
        )


def _new_label(typed: str, accounts: list[Account]) -> str:
    taken = {account.label.lower() for account in accounts}
    if typed and (typed.lower() in taken or not re.fullmatch(r"[^\W\d][\w.@-]{0,39}", typed)):
        raise UsageError("A label is one word that starts with a letter and is not yet in use.")
    numbered = (f"key-{number}" for number in itertools.count(len(accounts) + 1))
    return typed or next(label for label in numbered if label not in taken)


def _cleaned(pasted: str) -> str:
    """A key as people paste it: in quotes, after `Bearer`, or as a line of a `.env` file."""
    wrapping = " \t\r\n\"'“”‘’`\ufeff\u200b"
    key = re.sub(
        r"^(export +)?[A-Z_]+(KEY|TOKEN|SECRET)\w* *=|^Bearer +", "", pasted.strip(wrapping)
    )
    if not (key := key.strip(wrapping)):
        raise Refusal("No key was given, so nothing was saved.")
    if not (re.fullmatch(rf"[!-~]{{1,{_LONGEST_KEY}}}", key) and is_usable_key(key)):
        raise Refusal("That is no key: a key is one word of plain characters. Nothing was saved.")
    return key


def _refused(backend: Backend, outcome: Outcome) -> Reply:
    advice = "Nothing was saved. Check that you copied all of it, or add --force."
    return Reply(
        [f"{backend.name} refused the key.", Text(outcome.detail, "quote"), advice], ok=False
    )


def _saved(home: Home, backend: Backend, variable: str, outcome: Outcome | None) -> Reply:
    works = bool(outcome and outcome.ok)
    check = "The service accepts it." if works else "It is not tested."
    blocks: list[Block] = [f"Saved as {variable} in {home.env_path}. {check}"]
    blocks += [Text(outcome.detail, "quote")] if outcome and outcome.detail else []
    blocks += [f"{backend.verify} makes a real call."] * bool(backend.verify)
    return Reply(blocks, data={"label": variable, "verified": works})


def _added(home: Home, backend: Backend, label: str, outcome: Outcome | None) -> Reply:
    count, works = len(_accounts(home, backend)), bool(outcome and outcome.ok)
    check = "Verified: it answered." if works else "It is not tested."
    if outcome and not works:
        check = f"Unverified: {LABELS[outcome.kind]}."
    blocks: list[Block] = [f"Added {label} to {backend.name}, on {home.label}.", check]
    blocks += [Text(outcome.detail, "quote")] if outcome and outcome.detail else []
    blocks += [f"Hermes now rotates its {plural(count, 'account')}."] * (count > 1)
    use = button(f"Use {backend.name}", "brain switch", provider=backend.name)
    return Reply(blocks, [use] * (count == 1), data={"label": label, "verified": works})


async def _sign_in(home: Home, caller: Caller, keys: Keys, provider: str) -> Reply:
    async def invite(link: str, code: str) -> None:
        steps: list[Block] = [f"To sign Hermes in to {provider}, open this link:"]
        steps += [Text(link, "verbatim"), "If it asks for a code:", Text(code, "code")]
        await caller.tell(Reply(steps, private=True))

    await keys.sign_in(home, provider, invite)
    test = button("Test it", "brain test", provider=provider)
    return Reply([f"Signed in to {provider}, on {home.label}."], [test])

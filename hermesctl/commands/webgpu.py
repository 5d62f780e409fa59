"""`/cli-webgpu`: a browser's GPU as a brain."""

import asyncio
from typing import Annotated, Any

import msgspec

from hermesctl.commands.hosted import HostedSwitcher
from hermesctl.commands.links import MAY_ASK, Links
from hermesctl.commands.registry import Arg, Caller, Effect, adds_to, background, command
from hermesctl.commands.reply import (
    Block,
    Notifier,
    Reply,
    Text,
    button,
    code,
    heading,
    listing,
    plural,
)
from hermesctl.commands.temporary import For, UntilReset
from hermesctl.fleet.ledger import Ledger
from hermesctl.hermes.changes import Author
from hermesctl.hermes.home import Home
from hermesctl.inference.webgpu import files
from hermesctl.inference.webgpu.prompts import LeftOut
from hermesctl.inference.webgpu.serving import NAME, Browsers, WebgpuSettings
from hermesctl.inference.webgpu.tabs import Tab, Tabs
from hermesctl.state import clock
from hermesctl.state.addresses import Addresses
from hermesctl.state.errors import Refusal, did_you_mean
from hermesctl.state.passes import LINK_LIFETIME, Passes
from hermesctl.state.settings import Settings


def tab_names(tabs: Tabs, /) -> list[str]:
    return [*(tab.name for tab in tabs.serving), "all"]


@command("webgpu", Effect.CHANGES, surfaces=MAY_ASK)
async def link(
    caller: Caller,
    tabs: Tabs,
    ledger: Ledger,
    links: Links,
    addresses: Addresses,
    settings: Settings,
    /,
) -> Reply:
    """Get a one-time link to the page that runs a model in a browser."""
    public = addresses.public
    url = await links.new(NAME, caller, public, "/webgpu/")
    blocks: list[Block] = [
        heading("Run a model in a browser"),
        f"Open this and pick a model. It works once, within {clock.duration(LINK_LIFETIME)}.",
        Text(url, "verbatim"),
    ]
    if not public:
        blocks += ["On another computer, run this there first:", code(addresses.ssh_line)]
    folder = settings.read(WebgpuSettings).files
    if folder and not any((await asyncio.to_thread(files.offer, folder)).values()):
        blocks.append(f"⚠️ {folder} holds no engine and no model. Correct `webgpu.files`.")
    blocks += ["", *_tab_lines(tabs, ledger)] if tabs.serving else []
    buttons = [button("Tabs", "webgpu tabs"), button("Use as brain", "brain webgpu")]
    return Reply(blocks, buttons, data={"url": url} | _data(tabs), private=True)


@command("webgpu tabs")
async def show(tabs: Tabs, ledger: Ledger, /) -> Reply:
    """Show the browser tabs that are serving, and what was left out to fit them."""
    buttons = [button("New link", "webgpu")]
    if not tabs.serving:
        return Reply(["No tab is serving. /cli-webgpu gives a link."], buttons, data=_data(tabs))
    buttons.append(button("Use as brain", "brain webgpu"))
    buttons += [button(f"Revoke {t.name}", "webgpu revoke", tab=t.name) for t in tabs.serving[:8]]
    return Reply(_tab_lines(tabs, ledger), buttons, data=_data(tabs))


@command("webgpu revoke", Effect.CHANGES)
async def revoke(
    tabs: Tabs, passes: Passes, /, tab: Annotated[str, Arg("A tab, or all", tab_names)]
) -> Reply:
    """Stop a browser from serving, until it gets a new link."""
    word, ids = tab.lower().rstrip(".,"), {each.name: each.pass_id for each in tabs.serving}
    if word != "all" and word not in ids:
        hint = did_you_mean(word, ids) or " /cli-webgpu revoke all covers closed ones too."
        raise Refusal(f"No tab called {tab[:80]} is serving.{hint}")
    await passes.revoke(NAME, id := ids.get(word, ""))
    ended = [each for each in tabs.serving if id in ("", each.pass_id)]
    for each in ended:
        tabs.drop(each, "revoked")
    names = [each.name for each in ended]
    text = f"Revoked {listing(names) if id else 'every browser and unused link'}."
    return Reply([f"{text} /cli-webgpu gives a new link."], data={"revoked": names})


@command("brain webgpu", Effect.SPENDS)  # its test may wait for a busy tab, and a rescue must not
async def switch(
    home: Home,
    caller: Caller,
    author: Author,
    tabs: Tabs,
    switcher: HostedSwitcher,
    /,
    *,
    force: Annotated[bool, Arg("Switch without testing it first")] = False,
    for_: For = "",
    until_reset: UntilReset = False,
) -> Reply:
    """Make the model in a browser tab the brain."""
    order = await switcher.order(home, NAME, force, for_, until_reset)
    if not (tabs.serving or force):
        text = "No tab is serving, so nothing was changed. Open the link from /cli-webgpu first."
        return Reply([text], [button("Get a link", "webgpu")], ok=False)
    reply = await switcher.switch(home, author, caller, order)
    reply.blocks.append("It answers while a tab is open. With none, Hermes uses its fallbacks.")
    return reply


@adds_to("status")
async def mention(tabs: Tabs, /, reply: Reply) -> None:
    if tabs.serving:
        reply.blocks.append(f"Browsers: {plural(len(tabs.serving), 'tab')} serving")
        reply.data[NAME] = _data(tabs)


@adds_to("backends")
async def join_fleet(tabs: Tabs, ledger: Ledger, /, reply: Reply) -> None:
    if tabs.serving and reply.data["stage"] in ("fleet", "setup"):
        reply.blocks += ["", heading("Browser tabs"), *(_line(t, ledger) for t in tabs.serving)]
        reply.data[NAME] = _data(tabs)


@background
async def report_fittings(browsers: Browsers, notifier: Notifier, /) -> None:
    while True:
        fitting = await browsers.fittings.get()
        hello = fitting.tab.hello
        blocks: list[Block] = [
            heading(f"A request was cut to fit {hello.model}"),
            f"Its window in {fitting.tab.name} is {hello.context:,} tokens.",
            *_losses(fitting.left_out),
            "To keep more, allow more GPU memory on the page, or give Hermes fewer toolsets.",
        ]
        await notifier.send(Reply(blocks, [button("Tabs", "webgpu tabs")]))


def _tab_lines(tabs: Tabs, ledger: Ledger) -> list[Block]:
    blocks: list[Block] = [heading("Tabs")]
    for tab in tabs.serving:
        blocks.append(_line(tab, ledger))
        blocks += ["Its last request was cut to fit:"] * bool(tab.left_out) + _losses(tab.left_out)
    return blocks + [f"Waiting: {plural(tabs.waiting, 'request')}"] * bool(tabs.waiting)


def _line(tab: Tab, ledger: Ledger) -> str:
    calls = ledger.today(tab.backend).calls
    facts = [f"{tab.hello.model} on the {tab.hello.device}", f"window {tab.hello.context:,}"]
    facts += [f"{plural(calls, 'request')} today"] + [f"{tab.speed:.1f} tokens/s"] * bool(tab.speed)
    return f"🟢 {tab.name}: {', '.join(facts + ['working'] * tab.is_taken)}"


def _losses(lost: LeftOut) -> list[Block]:
    lines = {
        f"{plural(len(lost.tools), 'tool')} left out: {listing(lost.tools, 40)}": lost.tools,
        "tool descriptions shortened": lost.descriptions,
        f"the middle {lost.system_percent}% of the system prompt left out": lost.system_percent,
        f"{plural(lost.messages, 'earlier message')} left out": lost.messages,
        "long tool results shortened": lost.results,
    }
    return [Text(f"• {line}", "verbatim") for line, applies in lines.items() if applies]


def _data(tabs: Tabs) -> dict[str, Any]:
    listed = [
        msgspec.structs.asdict(tab.hello)
        | {"name": tab.name, "served": tab.served, "speed": tab.speed, "is_working": tab.is_taken}
        | {"left_out": msgspec.to_builtins(tab.left_out)}
        for tab in tabs.serving
    ]
    return {"tabs": listed, "waiting": tabs.waiting}

"""`/cli-dashboard`: a Mini App button or a one-time link, and the tunnel that a phone needs."""

from typing import Annotated, Literal

from hermesctl.commands.dashboard.tunnel import Tunnel
from hermesctl.commands.links import MAY_ASK, Links
from hermesctl.commands.registry import Arg, Caller, Effect, adds_to, background, command
from hermesctl.commands.reply import Block, Button, Reply, Text, button, code, heading, plural
from hermesctl.state.addresses import Addresses
from hermesctl.state.passes import LINK_LIFETIME, Passes

PURPOSE = "dashboard"
_ONCE = f"works once, for {LINK_LIFETIME // 60} minutes"


# It changes something because it grants access, which a job must not get.
@command("dashboard", Effect.CHANGES, surfaces=MAY_ASK)
async def open_dashboard(
    caller: Caller,
    links: Links,
    addresses: Addresses,
    /,
    *,
    local: Annotated[bool, Arg("Give the local link, where keys can be entered")] = False,
) -> Reply:
    """Open the dashboard: a Mini App on Telegram, and a one-time link elsewhere."""
    public = "" if local or caller.surface == "terminal" else addresses.public
    return await _invitation(caller, links, addresses, public)


@command("dashboard tunnel", Effect.SPENDS, surfaces=MAY_ASK)
async def tunnel(
    caller: Caller,
    links: Links,
    addresses: Addresses,
    running: Tunnel,
    /,
    way: Annotated[
        Literal["", "cloudflared", "tailscale", "funnel", "off"],
        Arg("tailscale reaches your own devices only, and funnel is Tailscale's public way"),
    ] = "",
) -> Reply:
    """Give the dashboard an HTTPS address, through cloudflared or Tailscale."""
    if way == "off":
        await running.close()
        left = f"HERMESCTL_PUBLIC_URL still serves {addresses.public}."
        return Reply([f"The tunnel is off. {left if addresses.public else 'Nothing is public.'}"])
    links.require_running()
    chosen = running.choose(way)
    await caller.tell(Reply([f"Opening a tunnel with {chosen}…"]))
    await running.open(chosen)
    reply = await _invitation(caller, links, addresses, addresses.public)
    reach = "Only devices on your tailnet reach it. " * (chosen == "tailscale")
    reply.blocks.append(f"{reach}The tunnel stays up, across restarts too, until you close it.")
    reply.buttons.append(button("Close the tunnel", "dashboard tunnel", way="off"))
    return reply


@command("dashboard signout", Effect.CHANGES)
async def sign_out(passes: Passes, /) -> Reply:
    """Sign every browser out of the dashboard, and end its unused links."""
    ended = await passes.revoke(PURPOSE)
    return Reply([f"Ended {plural(ended, 'sign-in')}, unused links included."])


@adds_to("unpair")
async def end_passes(passes: Passes, /, reply: Reply) -> None:
    await passes.sweep()


@background
async def dashboard_tunnel(running: Tunnel, /) -> None:
    await running.resume()


async def _invitation(caller: Caller, links: Links, addresses: Addresses, public: str) -> Reply:
    blocks: list[Block] = [heading("Dashboard")]
    if public and caller.surface == "telegram":
        blocks.append("It is also behind the menu button, beside the message box.")
        app = Button("Open dashboard", url=f"{links.origin(public)}/", is_mini_app=True)
        return Reply(blocks, [app], data={"url": app.url}, private=True)
    url = await links.new(PURPOSE, caller, public)
    blocks += [f"This link {_ONCE}:", Text(url, "verbatim")]
    reply = Reply(blocks, data={"url": url}, private=True)
    if not public:
        reply.blocks += ["On another computer, first run:", code(addresses.ssh_line)]
        reply.data["ssh"] = addresses.ssh_line
    if not addresses.public:
        reply.blocks.append("A phone needs an HTTPS address. Nothing is public until you ask.")
        reply.buttons.append(button("Open a tunnel", "dashboard tunnel"))
    return reply

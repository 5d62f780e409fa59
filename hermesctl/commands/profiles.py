"""`/cli-profile`."""

from typing import Annotated

from hermesctl.commands.registry import Arg, Effect, command
from hermesctl.commands.reply import Block, Reply, Table, button, heading
from hermesctl.hermes.gateway import Gateways
from hermesctl.hermes.home import HermesSettings, Home, Homes
from hermesctl.state.errors import Refusal
from hermesctl.state.settings import Settings


def profile_names(home: Home, homes: Homes, /) -> list[str]:
    return list(homes.profiles(home))


@command("profile")
async def profiles(home: Home, homes: Homes, gateways: Gateways, /) -> Reply:
    """List Hermes's profiles, and show which one the commands act on."""
    known = homes.profiles(home)
    if not known:
        home.require()
    rows = [
        [
            name + " (chosen)" * (each is home),
            _primary(each),
            f"gateway {gateways.state(each).phase}",
        ]
        for name, each in known.items()
    ]
    blocks: list[Block] = [heading("Hermes profiles"), Table(["Profile", "Brain", "Gateway"], rows)]
    others = [name for name, each in known.items() if each is not home]
    buttons = [button(f"Use {name}", "profile use", name=name) for name in others[:12]]
    return Reply(blocks, buttons, data={"profile": home.profile, "profiles": list(known)})


@command("profile use", Effect.CHANGES, implied=True)
async def use_profile(
    home: Home,
    homes: Homes,
    settings: Settings,
    /,
    name: Annotated[str, Arg("A Hermes profile", profile_names)],
) -> Reply:
    """Choose the profile that the commands act on. Hermes's own choice stays."""
    chosen = homes.profile(home, name)
    settings.require_editable(HermesSettings, "profile", "the profile")
    settings.save(HermesSettings, "profile", chosen.profile)
    blocks: list[Block] = [f"Commands now act on {chosen.label}."]
    if (own := home.active_profile()) != chosen.profile:
        blocks.append(f"The `hermes` program still uses {own} by default.")
    return Reply(blocks, data={"profile": chosen.profile})


def _primary(home: Home) -> str:
    try:
        brains = home.brains()
    except Refusal:
        return "config does not parse"
    return (
        f"{brains.of(brains.primary).name} ({brains.primary.model})" if brains.primary else "none"
    )

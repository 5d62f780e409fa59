"""A button that offers another way to the same end keeps the terms that were typed."""

from hermesctl import app
from hermesctl.bot.terminal import Request
from hermesctl.commands.dispatch import Dispatcher
from hermesctl.commands.registry import Caller
from hermesctl.commands.reply import Call
from hermesctl.inference.local.ollama import Ollama
from tests.pool.rig import Rig


async def test_another_brain_is_offered_for_as_long_as_was_asked(world, provider):
    gamma = {"base_url": provider.base_url("quota"), "default_model": "m"}
    world.edit_config(providers=world.config()["providers"] | {"gamma": gamma})
    printed = await app.run_command(world.env, Request(["brain", "gamma", "--for", "2h"]))
    assert "Use beta: hermesctl brain beta --for 2h\n" in printed.text


async def test_so_is_a_model_of_ollamas(world, monkeypatch):
    async def models(_):
        return {"parrot": 1}

    monkeypatch.setattr(Ollama, "models", models)
    async with Rig(world) as rig:
        call = Call("brain local", {"for_": "2h"})
        reply = await rig.parts.get(Dispatcher).run(call, Caller("terminal", "owner"))
    [offer] = [each for each in reply.buttons if "parrot" in each.label]
    assert offer.call.arguments["for_"] == "2h"

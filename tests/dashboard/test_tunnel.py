"""`/cli-dashboard tunnel`, with stand-ins for cloudflared and tailscale."""

import socket

import pytest

from tests.dashboard.scene import go_public, is_listening
from tests.standins.fake_telegram import USER_ID
from tests.world import eventually

CLOUDFLARED = """
echo 'INF Requesting new quick Tunnel on trycloudflare.com...' >&2
echo "INF |  https://quick-$(wc -l < ~/calls | tr -d ' ').trycloudflare.com  |" >&2
echo 'INF Registered tunnel connection connIndex=0' >&2
exec sleep 600
"""
TAILSCALE = """
printf 'Available within your tailnet:\\n\\nhttps://box.tail1.ts.net/\\n|-- proxy %s\\n' "$2"
exec sleep 600
"""
UNREACHABLE = (
    "echo 'failed: Post \"https://api.trycloudflare.com/tunnel\": no such host' >&2; exit 1"
)


@pytest.fixture
def second(world):
    return go_public(world, url="")


def stand_in(world, name, script):
    path = world.folder / "bin" / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(f'#!/bin/sh\necho "$@" >> ~/calls\n{script}')
    path.chmod(0o755)
    world.env["PATH"] = f"{path.parent}:{world.env['PATH']}"


def tunnels(world):
    return [each for each in world.own_processes() if each.name() == "sleep"]


async def test_from_a_phone_and_across_a_crash(world, telegram, second):
    def menu():
        return telegram.menu_buttons.get(USER_ID, {}).get("web_app", {}).get("url")

    stand_in(world, "cloudflared", CLOUDFLARED)
    await world.start(telegram)
    await telegram.send_text("/cli-dashboard")
    await telegram.next_message("Nothing is public")
    assert not is_listening(second) and not telegram.menu_buttons
    await telegram.press("Open a tunnel")
    assert (await telegram.next_message("menu button")).buttons[0] == "Open dashboard"
    assert (world.folder / "calls").read_text().endswith(f"--url {second}\n")
    assert is_listening(second)
    await eventually(lambda: menu() == "https://quick-1.trycloudflare.com/")

    await world.stop(kill=True)
    await world.start(telegram)
    await eventually(lambda: menu() == "https://quick-2.trycloudflare.com/")
    (await eventually(lambda: tunnels(world)))[0].kill()
    await eventually(lambda: menu() == "https://quick-3.trycloudflare.com/")
    assert len(tunnels(world)) == 1

    assert "Nothing is public" in (await world.shell("dashboard", "tunnel", "off")).text
    assert not tunnels(world)
    await eventually(lambda: not menu() and not is_listening(second))
    assert not telegram.refused


async def test_failures_leave_nothing_public_and_neither_does_stopping(world, second):
    stand_in(world, "cloudflared", UNREACHABLE)
    stand_in(world, "tailscale", TAILSCALE)
    await world.start()
    failed = await world.shell("dashboard", "tunnel")
    assert failed.code == 1 and "no such host" in failed.text
    await eventually(lambda: not is_listening(second))

    opened = await world.shell("dashboard", "tunnel", "tailscale")
    assert opened.data["url"].startswith("https://box.tail1.ts.net/#") and "tailnet" in opened.text
    assert (await world.shell("dashboard")).data["url"].startswith("http://127.0.0.1")
    assert await world.stop() == 0
    assert not tunnels(world)


async def test_another_programs_port_is_never_published(world, second):
    stand_in(world, "cloudflared", CLOUDFLARED)
    with socket.create_server(("127.0.0.1", int(world.env["HERMESCTL_PUBLIC_PORT"]))):
        await world.start()
        assert "is taken" in (await world.shell("dashboard", "tunnel")).text
    assert not (world.folder / "calls").exists()


@pytest.mark.parametrize("page", ["dashboard", "webgpu"])
async def test_no_link_leads_to_another_programs_port(world, discord, page):
    go_public(world)
    with socket.create_server(("127.0.0.1", int(world.env["HERMESCTL_PUBLIC_PORT"]))):
        await world.start(discord=discord)
        await discord.send_text(f"/cli-{page}")
        assert "is taken" in (await discord.next_message()).text

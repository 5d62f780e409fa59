import json
import shutil
import sys
import time

import psutil
import pytest

from hermesctl.jobs.processes import is_alive
from hermesctl.state.files import is_locked
from tests.world import eventually

# Plays systemctl and launchctl: it logs each call, and starts or stops the service's program.
MANAGER = """#!/bin/sh
echo "$@" >> "$HOME/manager.log"
case " $* " in
  *" start "*|*" bootstrap "*) %s ;;
  *" print "*) exit 113 ;;
esac
"""
STARTS_GATEWAY = '"%s" gateway run </dev/null >/dev/null 2>&1 &'
UNITS = {
    "systemctl": (".config/systemd/user/hermes-gateway.service", 'Environment="HERMES_HOME=%s"\n'),
    "launchctl": (
        "Library/LaunchAgents/ai.hermes.gateway.plist",
        "<key>HERMES_HOME</key><string>%s</string>",
    ),
}


def install_program(world, name, text):
    path = world.folder / "bin" / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    world.env["PATH"] = f"{path.parent}:{world.env['PATH']}"
    return path


def install_service(world, manager, home, on_start):
    unit, content = UNITS[manager]
    (world.folder / unit).parent.mkdir(parents=True)
    (world.folder / unit).write_text(content % home)
    install_program(world, manager, MANAGER % on_start)


async def test_a_bare_gateway_restarts_outlives_us_and_stops(world):
    world.env["ONLY_IN_THE_SHELL"] = "kept"
    first = psutil.Process(await world.start_gateway())
    del world.env["ONLY_IN_THE_SHELL"]
    world.env["HERMESCTL_API_KEY"] = "ours-alone-0001"
    await world.start()

    switched = await world.shell("brain", "beta", "--restart")
    assert switched.code == 0 and switched.data["restarted"]
    second = psutil.Process((await world.shell("status")).data["gateway_pid"])
    assert not is_alive(first) and second.environ()["ONLY_IN_THE_SHELL"] == "kept"
    assert "HERMESCTL_API_KEY" not in second.environ()
    assert await world.stop() == 0
    assert await world.ask_gateway() == "reply from beta model beta-large"

    # A copied home names the same process, but does not hold its lock.
    copy = world.folder / "copy"
    copy.mkdir()
    for name in ("gateway.lock", "gateway.pid", "gateway_state.json"):
        shutil.copy(world.home / name, copy)
    world.env["HERMES_HOME"] = str(copy)
    assert "already stopped" in (await world.ctl("brain", "stop")).text and is_alive(second)
    world.env["HERMES_HOME"] = str(world.home)

    second.kill()
    await eventually(lambda: not is_locked(world.home / "gateway.lock"))
    assert json.loads((world.home / "gateway_state.json").read_text())["gateway_state"] == "running"
    assert (await world.ctl("status")).data["gateway"] == "stopped"


async def test_a_version_not_known_to_reload_is_restarted(world, monkeypatch):
    first = await world.start_gateway()
    monkeypatch.setattr("hermesctl.commands.gateway.RELOADS_CONFIG", frozenset())
    assert (await world.ctl("brain", "beta")).data["restarted"]
    second = psutil.Process((await world.ctl("status")).data["gateway_pid"])
    assert second.pid != first
    assert (await world.ctl("brain", "stop")).code == 0 and not is_alive(second)


async def test_a_start_after_a_crash_loop_does_not_wait_out_hermess_backoff(world):
    world.env["HERMESCTL_GATEWAY_START_TIMEOUT"] = "40"
    (world.home / "gateway-starts.log").write_text(f"{time.time()}\n" * 20)
    assert (await world.ctl("brain", "start")).code == 0


async def test_a_failed_start_shows_the_end_of_the_log(world):
    broken = f"#!{sys.executable}\nraise SystemExit('ImportError: no module named yaml')\n"
    world.env["HERMESCTL_HERMES_BIN"] = str(install_program(world, "hermes", broken))
    result = await world.ctl("brain", "restart")
    assert result.code == 1 and "exit code 1" in result.text and "no module named" in result.text


async def test_a_gateway_that_could_not_be_started_again_is_left_running(world):
    gateway = psutil.Process(await world.start_gateway())
    for broken in ("#!/gone/python\n", "#!/bin/sh\nexec /gone/python\n"):
        world.env["HERMESCTL_HERMES_BIN"] = str(install_program(world, "hermes", broken))
        result = await world.ctl("brain", "restart")
        assert result.code == 1 and "left running" in result.text and is_alive(gateway)


@pytest.mark.parametrize("manager", UNITS)
async def test_a_service_is_started_through_its_manager(world, manager):
    install_service(world, manager, world.home, STARTS_GATEWAY % world.hermes_program)
    assert (await world.ctl("brain", "restart")).code == 0
    assert "hermes" in (world.folder / "manager.log").read_text()
    assert not list(world.own_home.glob("logs/gateway-*"))


async def test_a_service_that_does_not_come_back_is_no_success(world):
    install_service(world, "systemctl", world.home, "exit 0")
    world.env["HERMESCTL_GATEWAY_START_TIMEOUT"] = "0.5"
    result = await world.ctl("brain", "restart")
    assert result.code == 1 and "The gateway is down" in result.text


async def test_another_homes_service_is_left_alone(world):
    install_service(world, "systemctl", world.folder / "elsewhere", "exit 0")
    assert (await world.ctl("brain", "stop")).code == 0
    assert not (world.folder / "manager.log").exists()

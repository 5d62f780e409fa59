"""The `hermes` program and its interpreter. We run them, and never import them."""

import ast
import json
import re
import shutil
from pathlib import Path
from typing import Any

from hermesctl.hermes.home import GET_HERMES, HermesSettings, Home
from hermesctl.hermes.lenient import read_json
from hermesctl.jobs import processes
from hermesctl.state.errors import Refusal
from hermesctl.state.files import read_text
from hermesctl.state.settings import Settings

# Versions whose running gateway is shown, by a test, to pick up a switch with no restart.
RELOADS_CONFIG = frozenset({"0.19.0"})
# Where installers put it, for a service whose PATH is bare.
_USUAL_FOLDERS = (
    ".local/bin",
    ".hermes/hermes-agent/venv/bin",
    "/usr/local/bin",
    "/opt/homebrew/bin",
)
_FIND_PACKAGE = "import importlib.util as u; print(u.find_spec('hermes_cli').origin)"


class Program:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._packages: dict[tuple[Path, bool], Path] = {}

    def find(self) -> Path | None:
        folders = [str(self._settings.user_home / folder) for folder in _USUAL_FOLDERS]
        search = ":".join([self._settings.environ.get("PATH", ""), *folders])
        name = Path(self._settings.read(HermesSettings).bin or "hermes").expanduser()
        found = shutil.which(name, path=search)
        return Path(found).absolute() if found else None

    def require(self) -> Path:
        if path := self.find():
            return path
        if chosen := self._settings.read(HermesSettings).bin:
            raise Refusal(f"{chosen} is not a program. Correct HERMESCTL_HERMES_BIN.")
        raise Refusal(
            f"The `hermes` program was not found. {GET_HERMES} "
            "If it is installed, set HERMESCTL_HERMES_BIN to its path."
        )

    async def python(self) -> processes.Argv:
        """The command for a Python that can import Hermes."""
        interpreter, is_managed = self._interpreter()
        if not is_managed:
            return interpreter, "-P"
        # Newer installs have a bare Python, and a launcher that picks its packages at each start.
        argv = (self.require(), "--run-module", "site")
        done = await processes.run(argv, self._settings.child_environment(), timeout=60)
        if not (listed := re.search(r"(?ms)^sys\.path = (\[.*?^\])", done.stdout)):
            raise Refusal(f"Hermes's launcher does not start: {done.complaint}")
        paths = ":".join(filter(None, ast.literal_eval(listed[1])))
        return "/usr/bin/env", f"PYTHONPATH={paths}", interpreter, "-P"

    def _interpreter(self) -> tuple[Path, bool]:
        """The Python behind `hermes` and its shell wrappers, and whether Hermes manages it."""
        script = self.require().resolve()
        for _ in range(3):
            with script.open("rb") as file:
                head = file.read(16384).decode(errors="replace")
            named = re.search(
                r"""(?:#!|exec'?)\s*["']?(/[^"'\n]*?/(python[\d.]*|hermes))["'\s]""", head
            )
            if not named or not Path(named[1]).is_file():
                break
            if named[2] != "hermes":
                return Path(named[1]), "--run-module" in head
            script = Path(named[1]).resolve()
        if script.with_name("python").exists():
            return script.with_name("python"), False
        raise Refusal(
            f"Cannot tell which Python runs {script}. "
            "Set HERMESCTL_HERMES_BIN to the `hermes` in its virtual environment."
        )

    async def version(self) -> str | None:
        """Read from Hermes's files at each call, so that an upgrade is seen. None if unknown."""
        try:
            interpreter = self._interpreter()
            package = self._packages.get(interpreter)
            if not (package and package.is_file()):
                argv = (*await self.python(), "-c", _FIND_PACKAGE)
                found = await processes.run(argv, self._settings.child_environment(), timeout=20)
                package = self._packages[interpreter] = Path(found.stdout.strip())
            source = read_text(package)
        except (Refusal, OSError):
            return None
        stated = dict(re.findall(r"""(?m)^__(version|release_date)__ = ["']([^"']+)""", source))
        # Newer ones have it in a stamp that the installer writes, or have only their date.
        stamp = read_json(package.parents[1] / "install-stamp.json")
        return stated.get("version") or stamp.get("baseVersion") or stated.get("release_date")

    def argv(self, home: Home, *arguments: str) -> list[str]:
        # An active profile redirects Hermes even when HERMES_HOME names the root.
        redirected = home.profile == "default" and home.active_profile() != "default"
        return [str(self.require()), *["-p", "default"] * redirected, *arguments]

    def environment(self, home: Home) -> dict[str, str]:
        env = self._settings.child_environment() | {"HERMES_HOME": str(home.path)}
        env.pop("_HERMES_GATEWAY", None)
        return env

    async def run(
        self, home: Home, *arguments: str, timeout: float = 60, stdin: str = ""
    ) -> processes.Finished:
        argv, env = self.argv(home, *arguments), self.environment(home)
        cwd = self._settings.user_home
        return await processes.run(argv, env, timeout=timeout, stdin=stdin, cwd=cwd)

    async def run_script(self, home: Home, name: str, request: object, timeout: float) -> Any:
        """Run one of our `scripts/` in Hermes's interpreter: JSON in, a last line of JSON out."""
        argv = (*await self.python(), Path(__file__).with_name("scripts") / name)
        done = await processes.run(
            argv, self.environment(home), timeout=timeout, stdin=json.dumps(request), cwd=home.path
        )
        try:
            return json.loads(done.stdout.strip().rpartition("\n")[2])
        except ValueError:
            raise Refusal(f"Hermes could not make the call: {done.complaint}") from None

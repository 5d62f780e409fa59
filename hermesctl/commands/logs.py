"""`/cli-logs`."""

from typing import Annotated, Literal

from hermesctl.commands.registry import Arg, command
from hermesctl.commands.reply import Reply, button, code, heading
from hermesctl.hermes.home import Home
from hermesctl.state.errors import UsageError
from hermesctl.state.files import tail
from hermesctl.state.settings import Settings

MAX_LOG_LINES = 2000
LogName = Literal["errors", "agent", "gateway", "hermesctl"]


@command("logs")
async def logs(
    home: Home,
    settings: Settings,
    /,
    log: Annotated[LogName, Arg("Which log; by default Hermes's agent log")] = "agent",
    lines: Annotated[int, Arg("How many lines")] = 20,
) -> Reply:
    """Show the end of a log, with keys hidden."""
    if not 1 <= lines <= MAX_LOG_LINES:
        raise UsageError(f"Ask for 1 to {MAX_LOG_LINES} lines.")
    path = (settings.home if log == "hermesctl" else home.path) / "logs" / f"{log}.log"
    found = tail(path, lines)
    body = code("\n".join(found)) if found else "It is empty."
    others = [
        button(name, "logs", log=name) for name in ("errors", "agent", "gateway") if name != log
    ]
    return Reply([heading(f"{path.name} on {home.label}"), body], others, data={"lines": found})

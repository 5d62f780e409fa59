"""One-time links to the web app's pages."""

from hermesctl.commands.registry import OWNER, Caller
from hermesctl.state.addresses import Addresses
from hermesctl.state.errors import Refusal
from hermesctl.state.passes import Holder, Passes
from hermesctl.state.supervisor import Supervisor

MAY_ASK = OWNER - {"dashboard"}  # or a browser could give itself access that outlasts its own


class Links:
    def __init__(self, passes: Passes, addresses: Addresses, supervisor: Supervisor) -> None:
        self._passes, self._addresses, self._supervisor = passes, addresses, supervisor

    def require_running(self) -> None:
        if not self._supervisor.is_daemon:
            raise Refusal(
                "hermesctl is not running, so nothing serves the page. "
                "Start it with `hermesctl run`, or `hermesctl service install`."
            )

    def origin(self, public: str) -> str:
        """`public`, or else the local one. On another program's port, that would get the secret."""
        self.require_running()
        if problem := self._supervisor.states.get("public web" if public else "web"):
            raise Refusal(f"The page is not being served: {problem}")
        return public or self._addresses.local

    async def new(self, purpose: str, caller: Caller, public: str, path: str = "/") -> str:
        holder = Holder(caller.address.platform, caller.address.user, caller.who)
        return f"{self.origin(public)}{path}#{await self._passes.new_link(purpose, holder)}"

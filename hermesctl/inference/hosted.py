"""Members that hermesctl itself serves, on the owner's own hardware."""

from collections.abc import AsyncGenerator, Mapping
from typing import Protocol

from hermesctl.fleet.health import backend_id
from hermesctl.hermes import hosted
from hermesctl.hermes.home import Home
from hermesctl.inference.local.server import LocalServer
from hermesctl.inference.members import Member, Seat, Traits
from hermesctl.inference.webgpu.serving import Browsers
from hermesctl.state.parts import Parts


class Backend(Protocol):
    """A part. `model` and `traits` are read at every request, so they must be cheap."""

    @property
    def model(self) -> str:
        """What is answering, in the owner's words."""

    @property
    def traits(self) -> Traits:
        """The same object for as long as the model is the same."""

    def send(self, body: bytes) -> AsyncGenerator[bytes]:
        """As `Seat.send`. The text of a 503 reaches a client that asked for it by name."""


BACKENDS: Mapping[str, type[Backend]] = {"local": LocalServer, "webgpu": Browsers}


class Hosted:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._members: dict[tuple[str, str], Member] = {}

    def member(self, home: Home, name: str) -> Member:
        """The same object until its model changes."""
        backend, member = self._parts.get(BACKENDS[name]), self._members.get((home.profile, name))
        if not member or member.model != backend.model or member.traits is not backend.traits:
            id = backend_id(home, hosted.brain(name))
            seats, traits = (Seat(id, backend.send),), backend.traits
            member = Member(id, name, backend.model, seats, False, True, traits, is_hosted=True)
            self._members[home.profile, name] = member
        return member

    def is_current(self, home: Home, member: Member) -> bool:
        return not member.is_hosted or self.member(home, member.name) is member

"""The directory of everything that does work: from a typed name to a backend of the ledger."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from hermesctl.fleet.health import Health, HealthBook, account_id, backend_id
from hermesctl.fleet.ledger import Caps
from hermesctl.fleet.media import MediaCatalog
from hermesctl.fleet.routing import MEDIA_CATEGORIES
from hermesctl.fleet.workers.catalog import Catalog
from hermesctl.fleet.workers.programs import Programs
from hermesctl.hermes import providers
from hermesctl.hermes.brains import Brain
from hermesctl.hermes.home import Home
from hermesctl.state.errors import Refusal, did_you_mean

BackendKind = Literal["brain", "account", "worker", "media"]
Stage = Literal["catalog", "set up", "fleet"]
KINDS: tuple[BackendKind, ...] = ("worker", "brain", "media", "account")
_PREFIXES = {"cli": "worker", "provider": "brain"}
_NO_CAPS = Caps()
# Guesses, which are only ever suggested.
_CAPS_BY_TIER = {"free": Caps(60, 500, 10_000), "subscription": Caps(20, 120, 2500)}
_CAPS_BY_MEDIA = {
    "image": Caps(30, 200, 3000),
    "video": Caps(10, 50, 500),
    "music": Caps(10, 80, 1000),
}


@dataclass(frozen=True)
class Backend:
    id: str  # in the ledger
    kind: BackendKind
    name: str  # what the owner types
    is_set_up: bool  # installed, or has its key
    aliases: tuple[str, ...] = ()
    suggested: Caps = _NO_CAPS
    categories: tuple[str, ...] = ()  # a media backend's: image, audio or video
    key_variable: str = ""  # a media backend's, in Hermes's `.env`
    get_key: str = ""
    verify: str = ""  # the command line that gets a live reply from it
    is_called: bool = True  # else hermesctl only keeps its key, and sees none of its calls

    def stage(self, health: Health | None) -> Stage:
        """A backend joins the fleet with its first live reply."""
        if not self.is_set_up:
            return "catalog"
        return "fleet" if health and health.verified_at else "set up"

    def misfit(self, category: str) -> str:
        """Why it cannot be routed to a category, if it cannot."""
        if self.kind == "worker" and category == "chat":
            return (
                f"{self.name} is a worker, and a worker is not a brain: it takes one task and "
                "ends, so Hermes cannot chat through it. /cli-brain changes what Hermes chats with."
            )
        if self.kind == "worker" and category in MEDIA_CATEGORIES:
            return f"{self.name} is a worker, and {category} needs a media backend."
        if self.kind == "media" and category not in self.categories:
            return f"{self.name} can be routed only to {' or '.join(self.categories)}."
        return ""


class Backends:
    def __init__(
        self, health: HealthBook, media: MediaCatalog, clis: Catalog, programs: Programs
    ) -> None:
        self._health, self._media, self._clis, self._programs = health, media, clis, programs

    def all(self, home: Home) -> list[Backend]:
        return [
            *_brains(home),
            *_workers(self._clis, self._programs),
            *_media(home, self._media),
        ]

    def require_all(self, home: Home) -> None:
        """Refuses a broken config or catalog, whose backends `all` passes over."""
        home.brains()
        self._media.all()
        if problems := self._clis.problems():
            raise Refusal(f"{problems[0]} Correct it first.")

    def stage(self, backend: Backend) -> Stage:
        return backend.stage(self._health.of(backend.id))

    def find(self, home: Home, typed: str, kinds: Sequence[BackendKind] = KINDS) -> Backend:
        """`worker:copilot` names the kind. Else one that is set up wins, then the first kind."""
        word = typed.strip().lower()
        prefix, _, rest = word.partition(":")
        if named := [kind for kind in kinds if rest and kind == _PREFIXES.get(prefix, prefix)]:
            word, kinds = rest, [*named, "account"]
        known = [backend for backend in self.all(home) if backend.kind in kinds]
        matches = [b for b in known if word in (b.name.lower(), *b.aliases) or typed == b.id]
        if matches:
            return min(
                matches, key=lambda b: (not b.is_set_up, b.name != word, kinds.index(b.kind))
            )
        ready = ", ".join(b.name for b in known if b.is_set_up and b.kind != "account")
        hint = did_you_mean(word, [b.name for b in known]) or f" Set up: {ready or 'none yet'}."
        raise Refusal(f"There is no backend called {typed[:80]}.{hint}")


def short_name(backend: str, home: Home) -> str:
    """An id as the owner reads it. A brain of another profile names that profile."""
    kind, _, name = backend.partition(":")
    if kind == "model":  # the pool rests one model of a brain
        return short_name(name, home)
    if kind != "brain":
        return f"{name} CLI" if kind == "worker" else name
    profile, _, name = name.partition(":")
    name = name.removeprefix("custom:").removeprefix("custom@")
    return name if profile == home.profile else f"{name} ({profile})"


def _brains(home: Home) -> Iterator[Backend]:
    available: dict[str, Brain] = {}
    with suppress(Refusal):  # workers and media do not need Hermes's config to parse
        available = home.brains().available
    listed = {id: Brain(id, id, provider.tier) for id, provider in providers.catalog().items()}
    for id, brain in (listed | available).items():
        provider = providers.catalog().get(id, providers.Provider())
        yield Backend(
            backend_id(home, brain),
            "brain",
            brain.name,
            is_set_up=id in available,
            aliases=(id, *provider.aliases),
            suggested=_CAPS_BY_TIER.get(brain.tier, _NO_CAPS),
            get_key=provider.get_key,
            verify=f"/cli-brain test {brain.name}",
        )
        for account in brain.accounts:
            name = f"{brain.name}#{account.label}"
            yield Backend(account_id(home, brain, account.label), "account", name, True)


def _media(home: Home, catalog: MediaCatalog) -> Iterator[Backend]:
    with suppress(Refusal):  # /cli-media says what is wrong
        env = home.env()
        for medium in catalog.all().values():
            yield Backend(
                medium.id,
                "media",
                medium.name,
                medium.is_set_up(env),
                suggested=_CAPS_BY_MEDIA.get(medium.kind, _CAPS_BY_TIER["free"]),
                categories=(medium.category,),
                key_variable=medium.key,
                get_key=medium.get_key,
                verify=f"/cli-media test {medium.name}" * bool(medium.host),
                is_called=bool(medium.host),
            )


def _workers(catalog: Catalog, programs: Programs) -> Iterator[Backend]:
    search_path = programs.search_path()
    for cli in catalog.workers():
        yield Backend(
            cli.backend,
            "worker",
            cli.id,
            is_set_up=programs.find(cli, search_path) is not None,
            aliases=(cli.bin.lower(), cli.name.lower()),
            suggested=Caps(*cli.default_caps),
            verify=f"/cli-scan test {cli.id}",
        )

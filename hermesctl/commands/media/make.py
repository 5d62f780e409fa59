"""`/cli-image`, `/cli-video` and `/cli-music`."""

import asyncio
from collections.abc import Callable
from typing import Annotated, Any, Literal

from hermesctl.commands.jobs.desk import Jobs
from hermesctl.commands.jobs.kinds import job_kind
from hermesctl.commands.registry import EVERYWHERE, OWNER, Arg, Caller, Effect, command
from hermesctl.commands.reply import Block, Button, File, Reply, Text, button, code, heading
from hermesctl.fleet.media import MediaKind
from hermesctl.hermes.home import Home
from hermesctl.jobs.store import Job
from hermesctl.media.making import Made, Maker, Unknown, Wish
from hermesctl.state.errors import UsageError
from hermesctl.state.owners import PLATFORMS

MOST_CHARACTERS = 2000
_LARGEST_PHOTO, _LARGEST_OUTSIDE_CHAT = 10_000_000, 50_000_000
_PLAYS_AS: dict[str, Any] = {"image": "photo", "video": "video", "music": "audio"}


def _names(kind: MediaKind) -> Callable[..., list[str]]:
    def names(home: Home, maker: Maker, /) -> list[str]:
        return [medium.name for medium in maker.usable(home, kind)]

    return names


Prompt = Annotated[str, Arg("What to make", rest=True, is_prose=True)]
Wait = Annotated[bool, Arg("In a terminal, wait for the file")]
Shape = Annotated[
    Literal["landscape", "square", "portrait"] | None, Arg("For pollinations, fal and fal-video")
]
_BACKEND = "Use this backend alone"


class Studio:
    def __init__(self, maker: Maker, jobs: Jobs) -> None:
        self._maker, self._jobs = maker, jobs

    async def order(self, home: Home, caller: Caller, wish: Wish, named: str, wait: bool) -> Reply:
        wish.prompt, wish.surface = wish.prompt.strip(), caller.surface
        if not any(map(str.isalnum, wish.prompt)) and wish.prompt.isascii():
            raise UsageError(f"Say what the {wish.kind} should be, in a few words.")
        if len(wish.prompt) > MOST_CHARACTERS:
            raise UsageError(f"A prompt may be {MOST_CHARACTERS:,} characters. Shorten it.")
        wish.backends = self._maker.choose(home, wish.kind, named, caller.surface in OWNER)
        title = f"{wish.kind.capitalize()}: {wish.prompt}"
        return await self._jobs.start(media_job, wish, caller, title, wait=wait)


@command("image", Effect.SPENDS, surfaces=EVERYWHERE)
async def image(
    home: Home,
    caller: Caller,
    studio: Studio,
    /,
    prompt: Prompt,
    *,
    backend: Annotated[str, Arg(_BACKEND, _names("image"), short="b")] = "",
    shape: Shape = None,
    wait: Wait = False,
) -> Reply:
    """Make an image."""
    wish = Wish("image", prompt, [], shape=shape or "")
    return await studio.order(home, caller, wish, backend, wait)


@command("video", Effect.SPENDS, surfaces=EVERYWHERE)
async def video(
    home: Home,
    caller: Caller,
    studio: Studio,
    /,
    prompt: Prompt,
    *,
    backend: Annotated[str, Arg(_BACKEND, _names("video"), short="b")] = "",
    shape: Shape = None,
    wait: Wait = False,
) -> Reply:
    """Make a short video, on a paid service."""
    wish = Wish("video", prompt, [], shape=shape or "")
    return await studio.order(home, caller, wish, backend, wait)


@command("music", Effect.SPENDS, surfaces=EVERYWHERE)
async def music(
    home: Home,
    caller: Caller,
    studio: Studio,
    /,
    prompt: Prompt,
    *,
    seconds: Annotated[int, Arg("Its length, held to what the backend can do")] = 8,
    backend: Annotated[str, Arg(_BACKEND, _names("music"), short="b")] = "",
    wait: Wait = False,
) -> Reply:
    """Make a piece of music, on a paid service."""
    if seconds < 1:
        raise UsageError("--seconds must be 1 or more.")
    return await studio.order(home, caller, Wish("music", prompt, [], seconds), backend, wait)


async def _ended(home: Home, maker: Maker, /, job: Job[Wish], problem: str) -> Reply:
    title = f"Job {job.id} {'failed' if problem else 'was cancelled'}"
    notes = [Text(note, "verbatim") for note in (problem, await maker.abandon(home, job)) if note]
    data = {"outcome": "failed" if problem else "cancelled"}
    return Reply([heading(title), *notes], ok=False, data=data)


@job_kind("media", Wish, limit=3, wrap_up=_ended)
async def media_job(home: Home, maker: Maker, /, job: Job[Wish]) -> Reply:
    wish = job.spec
    try:
        made = await maker.make(home, job)
    except Unknown as unknown:
        title = heading(f"Job {job.id}: the outcome is unknown")
        said = Text(str(unknown)[:1].upper() + str(unknown)[1:], "verbatim")
        return Reply([title, said], ok=False, data={"outcome": "unknown"})
    failures = job.checkpoint.get("failures", {})
    why: list[Block] = [Text(f"{name}: {text}", "verbatim") for name, text in failures.items()]
    if made:
        reply = await _delivered(wish, made, why)
    else:
        offers = _offers(home, maker, wish)
        advice = ["Paid backends run only when you pick or route them."] * bool(offers)
        blocks = [heading(f"Job {job.id} made no {wish.kind}"), *why, *advice]
        reply = Reply(blocks, offers, ok=False, data={"outcome": "failed"})
    reply.data["failures"] = failures
    return reply


async def _delivered(wish: Wish, made: Made, notes: list[Block]) -> Reply:
    size = made.path.stat().st_size
    data = {"outcome": "done", "backend": made.backend, "path": str(made.path), "url": made.link}
    title = f"{made.backend} works" if wish.is_test else f"{wish.kind.title()} by {made.backend}"
    reply = Reply([heading(title), *notes], data=data)
    if wish.is_test:
        category = "audio" if wish.kind == "music" else wish.kind
        route = button(
            f"Route {category} to it",
            "route set",
            backend=f"media:{made.backend}",
            intent=[category],
        )
        reply.buttons.append(route)
    platform = PLATFORMS.get(wish.surface)
    if wish.surface == "plugin":
        reply.blocks.append(code(str(made.path)))
    elif size > (platform.largest_upload if platform else _LARGEST_OUTSIDE_CHAT):
        reply.blocks += [f"At {size / 1e6:.0f} MB it is too large to send. It is saved at"]
        reply.blocks.append(code(str(made.path)))
        if made.link.startswith("https://") and len(made.link) <= 512:
            reply.buttons.append(Button("Download (link expires)", url=made.link))
        elif made.link:
            reply.blocks.append(Text(f"For a while it is also at {made.link}", "verbatim"))
    else:
        plays = wish.kind != "image" or size <= _LARGEST_PHOTO
        content = await asyncio.to_thread(made.path.read_bytes)
        reply.files = [File(made.path.name, content, _PLAYS_AS[wish.kind] if plays else "document")]
    return reply


def _offers(home: Home, maker: Maker, wish: Wish) -> list[Button]:
    """Paid backends that were not allowed to step in by themselves."""
    others = [
        m for m in maker.usable(home, wish.kind) if not m.free and m.name not in wish.backends
    ]
    terms = {"seconds": wish.seconds} if wish.kind == "music" else {"shape": wish.shape or None}
    again = {"prompt": wish.prompt, **terms}
    offers = [button(f"Try {m.name} (paid)", wish.kind, **again, backend=m.name) for m in others]
    return [] if wish.is_test else offers[:4]

"""`/cli-media`: the backends, what each really is, testing one, and choosing one for Hermes."""

import io
import typing
import wave
from typing import Annotated, Any

from hermesctl.commands.gateway import Reloader
from hermesctl.commands.media.make import Studio
from hermesctl.commands.registry import Arg, Caller, Effect, command
from hermesctl.commands.reply import Block, Button, Reply, button, heading, undo_button
from hermesctl.commands.voice.say import voice_file
from hermesctl.fleet.health import HealthBook
from hermesctl.fleet.media import MediaCatalog, MediaKind, Medium
from hermesctl.hermes import media as hermes_media
from hermesctl.hermes.changes import Author, Changes
from hermesctl.hermes.home import Home
from hermesctl.media.listening import Transcriber
from hermesctl.media.making import Wish, key_advice
from hermesctl.media.speaking import Speaker, get_piper
from hermesctl.state.errors import Refusal

_TEST_PROMPTS = {"image": "a red kite", "video": "a red kite in the wind", "music": "calm piano"}


def media_names(catalog: MediaCatalog, /) -> list[str]:
    return list(catalog.all())


Name = Annotated[str, Arg("A backend from /cli-media", media_names)]


@command("media")
async def list_media(home: Home, catalog: MediaCatalog, health: HealthBook, /) -> Reply:
    """List the image, video, music and speech backends, and who calls each."""
    media, env = list(catalog.all().values()), home.env()
    rows = [_described(medium, home, health) for medium in media]
    blocks: list[Block] = []
    for kind in typing.get_args(MediaKind):
        blocks += [heading(kind.capitalize()), *(r["line"] for r in rows if r["kind"] == kind), ""]
    blocks.append("Add a key in a terminal: `hermesctl keys add <name>`.")
    blocks.append("Then check it with /cli-media test <name>.")
    unused = [m for m in media if m.hermes and m.is_set_up(env) and not _is_selected(m, home)]
    return Reply(blocks, [*map(_select_button, unused)], data={"backends": rows})


@command("media test", Effect.SPENDS)
async def test(
    home: Home,
    caller: Caller,
    catalog: MediaCatalog,
    studio: Studio,
    speaker: Speaker,
    transcriber: Transcriber,
    /,
    backend: Name,
    *,
    yes: Annotated[bool, Arg("Go ahead, although it costs money")] = False,
) -> Reply:
    """Make one small real call to a media backend."""
    medium = catalog.find(backend)
    if not medium.host:
        step = " Select it there, and ask Hermes to use it." * bool(medium.hermes)
        text = f"hermesctl cannot test {medium.name}: it is {_role(medium)}.{step}"
        return Reply([text], [_select_button(medium)] * bool(medium.hermes), ok=False)
    _require(medium, home)
    if medium.kind == "speech":
        speech = await speaker.speak("This is hermesctl speaking.", only=medium.name)
        return Reply([f"🟢 {medium.name} works."], files=[voice_file(speech)])
    if medium.kind == "transcription":
        await transcriber.transcribe(_silence(), lambda note: caller.tell(Reply([note])))
        return Reply(["The speech model loads. Send a voice note to see what it hears."])
    if not (medium.free or yes):
        text = f"Testing {medium.name} makes one real {medium.kind} file, which costs money."
        go = button("Pay and test", "media test", backend=medium.name, yes=True)
        return Reply([text], [go], ok=False, data={"needs": "--yes"})
    wish = Wish(medium.kind, _TEST_PROMPTS[medium.kind], [], seconds=1, is_test=True)
    return await studio.order(home, caller, wish, medium.name, wait=True)


@command("media select", Effect.CHANGES)
async def select(
    home: Home,
    caller: Caller,
    author: Author,
    catalog: MediaCatalog,
    changes: Changes,
    reloader: Reloader,
    /,
    backend: Name,
) -> Reply:
    """Make Hermes's own tools use a media backend."""
    medium = catalog.find(backend)
    if not medium.hermes:
        raise Refusal(f"Hermes has no provider for {medium.name}: it is {_role(medium)}.")
    if medium.key:
        _require(medium, home)
    _, change = await changes.make(
        home, author, lambda draft: hermes_media.select(draft, medium.kind, medium.hermes)
    )
    text = f"Hermes {'now' if change else 'already'} uses {medium.name} for {medium.kind}."
    reply = Reply([text], undo_button(change))
    if medium.kind == "video":
        reply.blocks.append("Its video tool is off until you enable it with `hermes tools`.")
    await reloader.finish(reply, home, caller, changed=bool(change))
    return reply


def _require(medium: Medium, home: Home) -> None:
    if not medium.is_set_up(home.env()):
        lack = f"is not installed. {get_piper()}" if medium.module else "has no key."
        raise Refusal(f"{medium.name} {lack} {key_advice(medium) * bool(medium.key)}".strip())


def _role(medium: Medium) -> str:
    through = medium.host in ("fal", "replicate") and not medium.name.startswith(medium.host)
    callers = [f"hermesctl through {medium.host}" if through else "hermesctl"] * bool(medium.host)
    callers += ["Hermes"] * bool(medium.hermes)
    if callers:
        return f"called by {' and '.join(callers)}"
    return "only a stored key" if medium.key else "only listed"


def _described(medium: Medium, home: Home, book: HealthBook) -> dict[str, Any]:
    keys, is_set_up = len(medium.key_variables(home.env())), medium.is_set_up(home.env())
    health = book.of(medium.id) if is_set_up else None
    mark = ("🟢" if health.kind == "ok" else "🔴") if health else "🔑" if keys else "⚪"
    facts = [
        _role(medium),
        "Hermes's choice" * _is_selected(medium, home),
        "free" * medium.free,
        medium.note,
        "not installed" * bool(medium.module and not is_set_up),
        health.describe() if health else "",
        "key set" if keys else f"no key: {medium.get_key or medium.key}" * bool(medium.key),
    ]
    return {
        "name": medium.name,
        "kind": medium.kind,
        "called_by": ["hermesctl"] * bool(medium.host) + ["hermes"] * bool(medium.hermes),
        "free": medium.free,
        "set_up": is_set_up,
        "keys": keys,
        "key_variable": medium.key,
        "get_key": medium.get_key,
        "line": f"{mark} {medium.name}: {' · '.join(filter(None, facts))}",
    }


def _is_selected(medium: Medium, home: Home) -> bool:
    return bool(medium.hermes) and hermes_media.selected(home, medium.kind) == medium.hermes


def _select_button(medium: Medium) -> Button:
    return button(f"Use {medium.name} in Hermes", "media select", backend=medium.name)


def _silence() -> bytes:
    with wave.open(output := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, 16_000, 0, "NONE", ""))
        file.writeframes(bytes(16_000))
    return output.getvalue()

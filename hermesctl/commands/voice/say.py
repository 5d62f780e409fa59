"""`/cli-say`."""

from typing import Annotated

from hermesctl.commands.registry import Arg, Effect, command
from hermesctl.commands.reply import File, Reply
from hermesctl.media.speaking import VOICES, Speaker
from hermesctl.media.speech import Speech
from hermesctl.state.secrets import Secrets


def voice_names() -> list[str]:
    return list(VOICES)


@command("say", Effect.SPENDS)
async def say(
    speaker: Speaker,
    secrets: Secrets,
    /,
    text: Annotated[str, Arg("What to say", rest=True)],
    *,
    voice: Annotated[
        str, Arg(f"{', '.join(VOICES)}, or any edge-tts voice", voice_names, short="v")
    ] = "",
) -> Reply:
    """Say something, as a voice message."""
    speech = await speaker.speak(secrets.mask(text), voice)
    data = {"backend": speech.backend, "seconds": speech.seconds}
    return Reply([speech.note] * bool(speech.note), files=[voice_file(speech)], data=data)


def voice_file(speech: Speech) -> File:
    return File("voice-message.ogg", speech.opus, "voice", speech.seconds, speech.waveform)

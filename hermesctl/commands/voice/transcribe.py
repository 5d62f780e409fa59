"""`/cli-transcribe`."""

from pathlib import Path
from typing import Annotated

from hermesctl.commands.registry import OWNER, Arg, Caller, command
from hermesctl.commands.reply import Block, Reply, Text
from hermesctl.media.listening import Transcriber
from hermesctl.state.errors import Refusal, UsageError


@command("transcribe", surfaces=OWNER - {"dashboard"})  # which cannot attach a file
async def transcribe(
    caller: Caller,
    transcriber: Transcriber,
    /,
    file: Annotated[str, Arg("A recording, in a terminal; in chat, attach it")] = "",
) -> Reply:
    """Turn a recording into text, on this machine."""
    recording: bytes | Path
    if file and caller.surface == "terminal":
        recording = caller.path(file)
        if not recording.is_file():
            raise Refusal(f"There is no file {recording}. Check the name.")
    elif caller.files and not file:
        recording = caller.files[0].data
    else:
        raise UsageError("Attach a recording, or in a terminal run `hermesctl transcribe FILE`.")
    heard = await transcriber.transcribe(recording, lambda note: caller.tell(Reply([note])))
    block: Block = Text(heard.text, "verbatim") if heard.text else "I heard no speech in that."
    data = {"transcript": heard.text, "language": heard.language, "seconds": heard.seconds}
    return Reply([block], data=data)

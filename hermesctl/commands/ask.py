"""`/cli-ask` and `hermesctl chat`: talk to any brain."""

import asyncio
import time
from contextlib import aclosing
from typing import Annotated, Literal, Protocol

from hermesctl.commands.brain import brain_names
from hermesctl.commands.registry import Arg, Caller, Effect, command
from hermesctl.commands.reply import Block, Reply, Text, heading
from hermesctl.hermes import hosted, pool
from hermesctl.hermes.home import Home
from hermesctl.inference.conversation import Conversation, Conversations
from hermesctl.inference.pictures import LARGEST_FILE, Picture
from hermesctl.state.errors import Refusal, UsageError
from hermesctl.state.settings import Section

_MOST_THINKING = 1500  # characters in a chat message, so that the answer stays in sight
_PATIENCE = 5  # seconds before a slow brain is announced


class ChatSettings(Section):
    section = "chat"
    scheme: Literal["cyber", "synthwave", ""] = ""
    thinking: bool = True


class ChatWindow(Protocol):
    async def piped(self) -> str | None:
        """All of standard input, unless that is a terminal."""

    async def open(self, conversation: Conversation, caller: Caller) -> None:
        """Talk with the person at the terminal until they leave."""


def names(home: Home, /) -> list[str]:
    return list(dict.fromkeys([*brain_names(home), pool.NAME, *hosted.NAMES]))


Provider = Annotated[str, Arg("A brain, pool, local or webgpu; by default Hermes's", names, "p")]
Model = Annotated[str, Arg("A model; by default the one last used with it", short="m")]


@command("ask", Effect.SPENDS)
async def ask(
    home: Home,
    caller: Caller,
    conversations: Conversations,
    /,
    text: Annotated[str, Arg("The question", rest=True)] = "",
    *,
    provider: Provider = "",
    model: Model = "",
    image: Annotated[str, Arg("A picture's path, in a terminal")] = "",
) -> Reply:
    """Ask one brain directly, with a photo if one is attached."""
    files = [(file.data, file.name) for file in caller.files]
    if image:
        files.append((await asyncio.to_thread(read_picture, image, caller), image))
    if not (text.strip() or files):
        raise UsageError("Give a question, as in /cli-ask -p pool why is the sky blue?")
    conversation = Conversation(home)
    await conversations.choose(conversation, provider, model)
    pictures = [await asyncio.to_thread(Picture.of, *file) for file in files]
    text = text.strip() or "What is in this picture?"
    with caller.if_slow(f"Asking {conversation.title}…", _PATIENCE):
        reply = await _answer(conversations, conversation, text, pictures)
    if thinking := reply.data["thinking"]:
        if caller.surface != "terminal" and len(thinking) > _MOST_THINKING:
            thinking = thinking[:_MOST_THINKING].rpartition(" ")[0] + " …"
        reply.blocks.insert(0, Text(thinking, "quote"))
    reply.blocks.insert(0, heading(f"{conversation.title} · {reply.data['seconds']:.1f} s"))
    return reply


@command("chat", Effect.SPENDS, local=True)
async def chat(
    home: Home,
    caller: Caller,
    conversations: Conversations,
    window: ChatWindow,
    /,
    *,
    provider: Provider = "",
    model: Model = "",
    agent: Annotated[bool, Arg("Talk to Hermes itself, with its tools and memory")] = False,
) -> Reply:
    """Talk to any brain in the terminal, or to Hermes itself."""
    conversation = Conversation(home, is_agent=agent)
    await conversations.choose(conversation, provider, model)
    if (text := await window.piped()) is None:
        await window.open(conversation, caller)
        return Reply([])
    if not text.strip():
        raise UsageError("Standard input was empty. Pipe a question in, or use a terminal.")
    return await _answer(conversations, conversation, text.strip(), [])


async def _answer(
    conversations: Conversations, conversation: Conversation, text: str, pictures: list[Picture]
) -> Reply:
    """A reply with the answer alone, or with as much of it as came."""
    started, splits, problems = time.monotonic(), [], []
    try:
        async with aclosing(conversations.say(conversation, text, pictures)) as coming:
            async for split in coming:
                splits.append(split)
    except Refusal as problem:
        if not any(map(any, splits)):
            raise
        problems = ["", str(problem)]
    answer = "".join(split.answer for split in splits).strip()
    thinking = "".join(split.reasoning for split in splits).strip()
    blocks: list[Block] = [Text(answer, "verbatim"), *problems]
    data = {"brain": conversation.title, "answer": answer, "thinking": thinking}
    return Reply(blocks, data=data | {"seconds": time.monotonic() - started}, ok=not problems)


def read_picture(path: str, caller: Caller) -> bytes:
    if caller.surface != "terminal":
        raise Refusal("--image works only in a terminal. Attach the photo instead.")
    place = caller.path(path)
    if not place.is_file():
        raise Refusal(f"There is no file {place}. Check the path.")
    with place.open("rb") as file:
        return file.read(LARGEST_FILE + 1)

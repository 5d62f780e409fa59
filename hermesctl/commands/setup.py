"""Connecting a chat platform, and pairing its owner."""

from dataclasses import dataclass
from typing import Annotated, Protocol

from hermesctl.commands.registry import TERMINAL, Arg, Effect, command
from hermesctl.commands.reply import Block, Reply, Text
from hermesctl.hermes.home import Homes
from hermesctl.state.errors import Refusal
from hermesctl.state.owners import CODE_LIFETIME, PLATFORMS, Owners, Platform
from hermesctl.state.settings import Settings, variable_name

Where = Annotated[Platform, Arg("The chat platform")]


@dataclass(frozen=True)
class BotIdentity:
    name: str
    steps: str  # how to pair with it. Here and in `link`, the code takes the place of `{code}`
    link: str


class TokenChecker(Protocol):
    async def check(self, platform: str, token: str) -> BotIdentity:
        """Ask the platform whose token this is, or refuse."""


class Prompts(Protocol):
    """Questions for the person at the terminal. Only `local` commands may take this."""

    async def secret(self, question: str) -> str:
        """Typed unseen, or read from standard input when that is no terminal."""


@command("connect", Effect.CHANGES, local=True)
async def connect(
    settings: Settings,
    owners: Owners,
    homes: Homes,
    checker: TokenChecker,
    prompts: Prompts,
    /,
    platform: Where,
) -> Reply:
    """Connect a Telegram or Discord bot, from a token typed unseen."""
    section = PLATFORMS[platform]
    variable = variable_name(section, "token")
    if settings.environ.get(variable):
        raise Refusal(f"{variable} is set in the environment, and would win. Unset it first.")
    question = f"Each machine needs a bot of its own. {section.getting_a_bot}\nToken: "
    token = (await prompts.secret(question)).strip(" \t\r\n\"'")
    if not token:
        raise Refusal("No token was given, so nothing was saved.")
    homes.refuse_gateway_token(token)
    bot = await checker.check(platform, token)
    settings.save_secret(section, "token", token)
    reply = Reply([f"Connected to {bot.name}."], data={"bot": bot.name})
    if not owners.users(platform):
        invitation = await _invitation(owners, platform, bot)
        reply.blocks += invitation.blocks
        reply.data |= invitation.data
    return reply


@command("pair", Effect.CHANGES, surfaces=TERMINAL)
async def pair(owners: Owners, checker: TokenChecker, /, platform: Where) -> Reply:
    """Make a one-time link or code that pairs whoever uses it."""
    if not (token := owners.token(platform)):
        raise Refusal(f"There is no bot yet. Run `hermesctl connect {platform}`.")
    return await _invitation(owners, platform, await checker.check(platform, token))


@command("unpair", Effect.CHANGES, surfaces=TERMINAL)
async def unpair(
    owners: Owners, /, platform: Where, user: Annotated[int, Arg("The user's numeric id")]
) -> Reply:
    """Stop hearing a user, at once."""
    users = owners.users(platform)
    if user not in users:
        raise Refusal(f"{user} is not paired. Paired: {', '.join(map(str, users)) or 'nobody'}.")
    owners.set_users(platform, [each for each in users if each != user])
    return Reply([f"{user} is no longer paired on {platform}."])


async def _invitation(owners: Owners, platform: str, bot: BotIdentity) -> Reply:
    code = await owners.new_code(platform)
    steps, link = bot.steps.replace("{code}", code), bot.link.replace("{code}", code)
    blocks: list[Block] = [steps, Text(f"  {link}", "verbatim")]
    blocks.append(f"It works once, for {CODE_LIFETIME // 60} minutes, while hermesctl is running.")
    return Reply(blocks, data={"code": code, "link": link}, private=True)

"""Who may command us on each chat platform, and how they come to be paired."""

import hashlib
import re
import secrets
import time
from typing import ClassVar, Literal, get_args

from hermesctl.state.database import Database
from hermesctl.state.settings import Section, Settings

CODE_LIFETIME = 600
_ALPHABET = "ABCDEFGHJKLMNPQRSTUVWXYZ23456789"  # no look-alikes
_CODE = re.compile(r"(?i)\b[A-Z2-9]{5}-?[A-Z2-9]{5}$")


class TelegramSettings(Section):
    section = "telegram"
    getting_a_bot: ClassVar[str] = "Open https://t.me/BotFather, send /newbot, and copy the token."
    largest_upload: ClassVar[int] = 50_000_000
    token: str = ""
    users: tuple[int, ...] = ()
    api_url: str = "https://api.telegram.org"


class DiscordSettings(Section):
    section = "discord"
    getting_a_bot: ClassVar[str] = (
        "Create an application at https://discord.com/developers/applications, "
        "open its Bot page, and copy the token."
    )
    largest_upload: ClassVar[int] = 10 << 20
    token: str = ""
    users: tuple[int, ...] = ()
    api_url: str = ""
    gateway_url: str = ""


Platform = Literal["telegram", "discord"]
BotSettings = TelegramSettings | DiscordSettings
PLATFORMS: dict[str, type[BotSettings]] = {each.section: each for each in get_args(BotSettings)}


class Owners:
    """Closed by default: an empty list lets nobody in."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings, self._database = settings, database

    def token(self, platform: str) -> str:
        return self._read(platform).token

    def users(self, platform: str) -> tuple[int, ...]:
        return self._read(platform).users

    def allows(self, platform: str, user: int) -> bool:
        return user in self.users(platform)

    def set_users(self, platform: str, users: list[int]) -> None:
        self._require_editable(platform)
        self._settings.save(PLATFORMS[platform], "users", list(dict.fromkeys(users)))

    async def new_code(self, platform: str) -> str:
        """A one-time code that pairs whoever sends it. It replaces any earlier one."""
        self._require_editable(platform)
        code = "-".join("".join(secrets.choice(_ALPHABET) for _ in range(5)) for _ in range(2))
        await self._database.run(
            "INSERT OR REPLACE INTO pairing_codes VALUES (?, ?, ?)",
            *(platform, _digest(code), time.time() + CODE_LIFETIME),
        )
        return code

    async def redeem(self, platform: str, user: int, message: str) -> bool:
        code = _CODE.search(message.strip(" .\n")[-20:])
        used = code and await self._database.run(
            "DELETE FROM pairing_codes WHERE platform = ? AND digest = ? AND expires_at > ? "
            "RETURNING 1",
            *(platform, _digest(code[0]), time.time()),
        )
        if used:
            self.set_users(platform, [*self.users(platform), user])
        return bool(used)

    def _read(self, platform: str) -> BotSettings:
        found: BotSettings = self._settings.read(PLATFORMS[platform])
        return found

    def _require_editable(self, platform: str) -> None:
        self._settings.require_editable(PLATFORMS[platform], "users", "who is paired")


def _digest(code: str) -> str:
    return hashlib.sha256(code.upper().replace("-", "").encode()).hexdigest()

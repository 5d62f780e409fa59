"""Running one task through real Hermes, on one brain, away from the owner's home if possible."""

import json
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import msgspec

from hermesctl.hermes import providers
from hermesctl.hermes.brains import Brain
from hermesctl.hermes.config import Json
from hermesctl.hermes.home import Home
from hermesctl.jobs import processes
from hermesctl.state.errors import Refusal

_SCRIPT = Path(__file__).with_name("scripts") / "task.py"
_HARMLESS = re.compile(r"(?i)PATH|LANG|LC_\w+|TZ|TMPDIR|\w+_PROXY|SSL_CERT_\w+|\w+_CA_BUNDLE")
_QUIET = {"HERMES_DISABLE_LAZY_INSTALLS": "1", "TIRITH_ENABLED": "0"}
_MESSAGE_FIELDS = ("role", "content", "reasoning", "tool_calls", "tool_call_id", "name")


class Order(msgspec.Struct, frozen=True):
    """All that a run needs. It holds a key, so it travels by pipe and is never stored."""

    provider: str
    model: str
    key: str
    base_url: str
    api_mode: str
    max_tokens: int | None
    config: Json | None  # of the throwaway home. None: only the owner's home can sign in
    prompt: str = ""
    toolsets: tuple[str, ...] = ("file",)
    confined: bool = True
    most_calls: int = 15
    timeout: float = 300


class Transcript(msgspec.Struct):
    ending: Literal["answered", "calls", "failed", "timeout"] = "timeout"
    answer: str = ""
    messages: list[Json] = []
    tools: list[Json] = []
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0
    status: int = 0  # of the last call, if it failed
    error: str = ""
    unable: str = ""


def needs_owners_home(brain: Brain) -> bool:
    return brain.signs_in or not (brain.accounts or brain.snapshot in ("custom", "lmstudio"))


def order_for(home: Home, brain: Brain, model: str) -> Order:
    extras = home.brains().route_to(brain, model).extras
    most = extras.get("max_tokens")
    most = most if isinstance(most, int) else None
    if needs_owners_home(brain):
        return Order(brain.provider, model, "", brain.own_url, brain.api_mode, most, None)
    account = brain.accounts_to_try[0]
    brain = brain.for_account(account)
    provider, url = brain.provider, brain.own_url
    config: Json = {"lsp": {"enabled": False}, "security": {"tirith_enabled": False}}
    if brain.snapshot == "custom":
        provider, url = "custom:tested", ""
        endpoint = {"extra_headers": brain.headers, "extra_body": brain.extra_body}
        config["providers"] = {"tested": {"base_url": brain.base_url, **endpoint}}
    elif not url and brain.base_url != _usual_url(brain):
        url = brain.base_url
    config["model"] = {"provider": provider, "default": model}
    config["model"] |= {k: extras[k] for k in ("context_length", "ollama_num_ctx") if k in extras}
    return Order(provider, model, account.key, url, brain.api_mode, most, config)


def bare_environment(environ: Mapping[str, str], home: Path) -> dict[str, str]:
    """No keys and no logins: only what it takes to find programs and reach the network."""
    kept = {name: value for name, value in environ.items() if _HARMLESS.fullmatch(name)}
    return kept | {"HOME": str(home), "AWS_EC2_METADATA_DISABLED": "true"}


async def perform(
    order: Order,
    python: processes.Argv,
    environ: Mapping[str, str],
    folder: Path,
    is_hopeless: Callable[[int, str], bool],
) -> Transcript:
    """Run it in `folder`, with the throwaway home beside it, until an error `is_hopeless`."""
    env, scratch = dict(environ), folder.parent
    if order.config is not None:
        (home := scratch / ".hermes").mkdir()
        (home / "config.yaml").write_text(json.dumps(order.config))
        env = bare_environment(environ, scratch) | {"HERMES_HOME": str(home)}
    facts: dict[str, Any] = {}

    async def note(line: str) -> None:
        facts.update(news := json.loads(line))
        if news.get("error") and is_hopeless(news["status"], news["error"]):
            facts["ending"] = "failed"
            raise Refusal(news["error"])  # Hermes would wait, and try again

    conversation = scratch / "conversation.json"
    began, stdin = time.monotonic(), msgspec.json.encode(order).decode()
    argv = (*python, _SCRIPT, conversation)
    try:
        done = await processes.run(
            argv, env | _QUIET, timeout=order.timeout, stdin=stdin, cwd=folder, on_line=note
        )
        if "ending" not in facts:
            facts.setdefault("unable", f"Hermes ended early: {done.complaint}")
    except Refusal:
        if "ending" not in facts and time.monotonic() - began < order.timeout:
            raise
    with suppress(FileNotFoundError):
        facts |= json.loads(conversation.read_bytes())
    transcript = msgspec.convert(facts, Transcript)
    transcript.messages = [*map(_plain, transcript.messages)]
    return transcript


def _usual_url(brain: Brain) -> str:
    return providers.catalog()[brain.id].base_url if brain.id in providers.catalog() else ""


def _plain(message: Json) -> Json:
    """Without Hermes's own bookkeeping."""
    plain = {name: message[name] for name in _MESSAGE_FIELDS if message.get(name)}
    if calls := plain.get("tool_calls"):
        plain["tool_calls"] = [{k: c.get(k) for k in ("id", "type", "function")} for c in calls]
    return {"role": plain["role"], "content": ""} | plain

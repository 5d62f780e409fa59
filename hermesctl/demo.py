"""`hermesctl demo`: a rescue of a real Hermes, in a throwaway home, with no account."""

import asyncio
import json
import logging
import secrets
import socket
import tempfile
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

from aiohttp import web

from hermesctl import app
from hermesctl.bot.console import Console
from hermesctl.bot.keyboard import Keyboard
from hermesctl.commands.setup import Prompts
from hermesctl.fleet.http import Http
from hermesctl.hermes import practice
from hermesctl.hermes.gateway import Gateways
from hermesctl.hermes.home import Homes
from hermesctl.hermes.program import Program
from hermesctl.state.parts import Parts

_CONFIG = """\
# A practice Hermes. hermesctl keeps comments like this one.
model:
  provider: custom:thrifty
  default: thrifty-1

providers:
  thrifty: {{base_url: "{url}/thrifty/v1", api_key: practice-key, default_model: thrifty-1}}
  steady: {{base_url: "{url}/steady/v1", api_key: practice-key, default_model: steady-1}}

agent:
  api_max_retries: 1
"""


class _Providers:
    """Two OpenAI-compatible providers on loopback. `thrifty` can run dry."""

    def __init__(self) -> None:
        self.is_dry = False

    @asynccontextmanager
    async def listening(self) -> AsyncIterator[str]:
        routes = web.Application()
        routes.router.add_post("/{name}/v1/chat/completions", self._complete)
        runner = web.AppRunner(routes, access_log=None, shutdown_timeout=0.1)
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            yield f"http://127.0.0.1:{runner.addresses[0][1]}"
        finally:
            await runner.cleanup()

    async def _complete(self, request: web.Request) -> web.Response:
        name, body = request.match_info["name"], await request.json()
        if name == "thrifty" and self.is_dry:
            error = {"type": "usage_limit_reached", "resets_in_seconds": 5 * 3600}
            error["message"] = "You have reached your daily usage limit."
            return web.json_response({"error": error}, status=429)
        said = {"role": "assistant", "content": f"Hello! This answer comes from {name}."}
        choice = {
            "index": 0,
            "finish_reason": "stop",
            "delta" if body.get("stream") else "message": said,
        }
        answer = json.dumps({"id": "practice", "model": body["model"], "choices": [choice]})
        if body.get("stream"):
            return web.Response(
                text=f"data: {answer}\n\ndata: [DONE]\n\n", content_type="text/event-stream"
            )
        return web.json_response(text=answer)


class _Tour:
    def __init__(self, parts: Parts, providers: _Providers, port: int, key: str) -> None:
        self._keyboard, self._console = parts.get(Keyboard), parts.get(Console)
        self._http, self._providers = parts.get(Http), providers
        self._url, self._key = f"http://127.0.0.1:{port}/v1/chat/completions", key

    async def play(self) -> None:
        await self._step("Hermes is up, on a brain called thrifty.", "ask Hello?")
        self._providers.is_dry = True
        await self._step("Now thrifty runs out of quota.", "ask Are you there?")
        await self._step(
            "On your phone, you would see what is dead and what works.", "/cli-brain test all"
        )
        await self._step("One tap on a healthy brain does this:", "/cli-brain steady")
        await self._step("Hermes is back, with no restart.", "ask Are you there?")
        await self._step(
            "Its cron follows the new brain, where Hermes would skip it.", "/cli-crons run report"
        )
        await self._step("And everything can be put back.", "/cli-undo")
        print("That is the rescue. For your own Hermes, run `hermesctl`.")
        if self._keyboard.is_interactive:
            print("Play on if you like: /cli-help, or `ask` and a question. Ctrl+D leaves.")
            await self._console.loop(self._ask)

    async def _step(self, story: str, line: str) -> None:
        print(f"── {story}")
        if self._keyboard.is_interactive:
            await self._keyboard.line(f"hermesctl> {line}   (press Enter) ")
        else:
            print(f"hermesctl> {line}")
        if not await self._ask(line):
            await self._console.run(line)

    async def _ask(self, line: str) -> bool:
        if not line.startswith("ask "):
            return False
        question = {"messages": [{"role": "user", "content": line.removeprefix("ask ")}]}
        headers = {"Authorization": f"Bearer {self._key}"}
        try:
            async with self._http.request(
                "POST", self._url, json=question, headers=headers
            ) as reply:
                answer = await reply.json()
        except OSError:
            answer = {"error": {"message": "(no answer: the gateway is stopped)"}}
        said = (
            answer["choices"][0]["message"]["content"]
            if "choices" in answer
            else answer["error"]["message"]
        )
        print(f"Hermes: {said}\n", flush=True)
        return True


async def main(environ: Mapping[str, str]) -> None:
    cache = practice.cached_environment(environ)
    if not cache.exists():
        print(f"Fetching Hermes {practice.VERSION} into {cache}, once…", flush=True)
    hermes = await asyncio.to_thread(practice.install, cache)
    print("Starting a practice Hermes. Your own is not touched.\n", flush=True)
    providers, key, port = _Providers(), secrets.token_hex(24), _free_port()
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="hermesctl-demo-")))
        env = practice.isolated(folder, environ.get("PATH", ""))
        env |= {"HERMESCTL_HERMES_BIN": str(hermes), "HERMESCTL_PORT": "0"}
        url = await stack.enter_async_context(providers.listening())
        practice.furnish(Path(env["HERMES_HOME"]), _CONFIG.format(url=url), port, key)
        parts = await stack.enter_async_context(app.running(env, logging.ERROR))
        parts.provide(Prompts, parts.get(Keyboard))
        home, gateways = parts.get(Homes).current(), parts.get(Gateways)
        stack.push_async_callback(gateways.stop, home)
        cron = ("cron", "create", "every 24h", "Write the morning report.", "--name", "report")
        await asyncio.gather(gateways.start(home), parts.get(Program).run(home, *cron))
        with suppress(EOFError, KeyboardInterrupt):
            await _Tour(parts, providers, port, key).play()


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])

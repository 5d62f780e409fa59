"""Running a case as a user of each surface would. Each returns its seconds, or fails."""

import asyncio
import json
import signal
import time
from asyncio.subprocess import PIPE
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import msgspec
import psutil

from hermesctl.bot import render, slash
from hermesctl.commands import parser
from hermesctl.commands.registry import Effect, Registry
from hermesctl.commands.reply import Block
from tests.standins.fake_discord import Upload
from tests.world import HERMESCTL, eventually

REGISTRY = Registry()


@dataclass(frozen=True)
class Case:
    line: str
    says: str  # in the reply only once the job is done
    first: str = ""  # it starts long work or waits for a person, so it is timed to these words
    asks: bool = False  # it waits for a tap, so its question is all that is timed
    has_file: bool = False  # a chat is timed until that arrives too
    then_file: bool = False  # one follows in a chat, untimed
    typed: str = ""  # at its prompt
    program: tuple = (HERMESCTL,)
    starts: str = ""  # a program that would run for minutes: once it is up, Ctrl+C

    @property
    def call(self):
        line = self.line.format(job=1, preview="any")
        return parser.parse(REGISTRY, parser.Line.typed(line))

    @property
    def command(self):
        return REGISTRY.commands[self.call.command]

    def check(self, text, data, files):
        is_done = self.says in text and "error" not in data and (files or not self.has_file)
        assert is_done, f"{self.line} did not do its job: {text}"


class Chat:
    def __init__(self, world, server):
        self._world, self._server = world, server

    async def run(self, case):
        seen, send = len(self._server.events), self._sender(case)
        started = time.monotonic()
        await send()

        async def arrival(is_wanted):
            def find():
                messages = (each for each in self._server.events[seen:] if each.kind == "message")
                return next(filter(is_wanted, messages), None)

            with suppress(AssertionError):
                return (await eventually(find, 20)).at
            said = [each.text for each in self._server.events[seen:]]
            raise AssertionError(f"{case.line} did not do its job: {said}")

        ended = await arrival(lambda event: case.says in self._content(event))
        if case.has_file:
            ended = await arrival(self._has_own_file)
        if case.then_file:
            await arrival(self._has_own_file)
        if case.first:
            ended = await arrival(lambda event: case.first in event.text)
        return ended - started

    def _content(self, event):
        """With its files, which is where a diff or a long reply goes."""
        return event.text + "".join(
            each.data.decode(errors="replace") for each in self._files(event)
        )

    def _has_own_file(self, event):
        return any(each.name != "reply.txt" for each in self._files(event))

    def _attached(self, case):
        """The file that a terminal is given by name."""
        name = case.call.arguments.get("file")
        return name and Upload(name, (self._world.folder / name).read_bytes())


class Telegram(Chat):
    def _sender(self, case):
        if file := self._attached(case):
            caption = f"/cli-{case.command.name}"
            return partial(self._server.send_document, file.data, file.name, caption)
        return partial(self._server.send_text, f"/cli-{case.line}")

    def _files(self, event):
        return [event.file] if event.file else []


class Discord(Chat):
    def _sender(self, case):
        """A slash command, unless it has options: their names differ from the typed ones."""
        family, *words = case.line.split()
        if file := self._attached(case):
            return partial(self._server.send_text, f"/cli-{case.command.name}", file)
        if any(word.startswith("-") for word in words):
            return partial(self._server.send_text, f"/cli-{case.line}")
        [command] = [c for c in slash.definitions(REGISTRY) if c["name"] == f"cli-{family}"]
        names = [each["name"] for each in command["options"]]
        splits = ([*words[:cut], " ".join(words[cut:])] for cut in range(len(words) + 1))
        for split in splits:
            options = dict(zip(names, filter(None, split), strict=False))
            line = slash.line(REGISTRY.families("discord")[family], options)
            with suppress(parser.UsageError):
                if Case(line, "").call == case.call:
                    return partial(self._server.slash, f"cli-{family}", options)
        raise AssertionError(f"No slash command amounts to {case.line}")

    def _files(self, event):
        return event.files


class Terminal:
    def __init__(self, world):
        self._world = world

    async def run(self, case):
        argv, world = (*case.program, "--json", *case.line.split()), self._world
        pipes, started = {"stdin": PIPE, "stdout": PIPE, "stderr": PIPE}, time.monotonic()
        child = await asyncio.create_subprocess_exec(
            *argv, env=world.env, cwd=world.folder, **pipes
        )
        if case.first:
            await child.stderr.readuntil(case.first.encode())
            seconds = time.monotonic() - started
        if case.starts:
            await eventually(lambda: self._runs(child, case.starts))
            child.send_signal(signal.SIGINT)
            await child.communicate()
            return seconds
        out, err = await child.communicate(case.typed.encode())
        seconds = seconds if case.first else time.monotonic() - started
        assert out, err
        reply = json.loads(out)
        case.check(reply["text"], reply["data"], reply["data"].get("files"))
        return seconds

    def _runs(self, parent, program):
        with suppress(psutil.Error):
            return any(program in each.cmdline() for each in psutil.Process(parent.pid).children())


class Dashboard:
    def __init__(self, world, http):
        self._world, self._http, self._proof = world, http, {}

    async def sign_in(self):
        link = (await self._world.shell("dashboard")).data["url"].partition("#")[2]
        proof = (await self._post("session", {"link": link}))["proof"]
        self._proof = {"Authorization": f"Bearer {proof}"}

    async def run(self, case):
        call, started, first = msgspec.to_builtins(case.call), time.monotonic(), None
        if case.command.effect is Effect.READS:
            answer = await self._post("read", call)
        else:
            answer = await self._post("run", {"call": call, "key": case.typed})
            follow = {"action": answer.get("action"), "heard": 0}
            while not answer.get("reply"):
                answer = await self._post("wait", follow)
                follow["heard"] += len(answer["said"])
                if case.first and any(case.first in _text(each) for each in answer["said"]):
                    first = first or time.monotonic()
        if answer["reply"].get("live"):  # a job that goes on
            job = {"id": answer["reply"]["data"]["job"], "wait": True}
            answer = await self._post("read", {"command": "jobs result", "arguments": job})
        ended, reply = first if case.first else time.monotonic(), answer["reply"]
        case.check(_text(reply), reply["data"], reply["files"])
        return ended - started

    async def _post(self, name, body):
        url = f"http://127.0.0.1:{self._world.port}/api/{name}"
        async with self._http.post(url, json=body, headers=self._proof) as response:
            if response.status == 401:  # what a page that signs itself out gets
                reply = {"blocks": ["Ended this sign-in."], "data": {}, "files": []}
                return {"said": [], "reply": reply}
            return await response.json()


def _text(reply):
    return render.plain(msgspec.convert(reply["blocks"], list[Block]))

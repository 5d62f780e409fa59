"""The pool's added latency and throughput, beside LiteLLM, Portkey and a bare pass-through.

The peers are installed into ~/.cache/hermesctl/peers at first use. `--no-peers` leaves them out.
"""

import asyncio
import itertools
import json
import os
import statistics
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import aiohttp

from benchmarks.harness import report, scratch_world
from hermesctl.hermes import practice
from tests.world import free_port

KEY = "sk-benchmark-0123456789"
STEPS = 4  # requests in a conversation: one for each tool call, and one for the answer
PEERS = practice.cached_environment(os.environ).with_name("peers")
PORTKEY = PEERS / "portkey/node_modules/@portkey-ai/gateway/build/start-server.js"
# Portkey has no option for its address, and fails every stream, since it writes to headers that
# Node keeps read-only. This is loaded ahead of it, and mends both.
SHIM = """const { Server } = require("net"), listen = Server.prototype.listen;
Server.prototype.listen = function (port, ...rest) {
  return listen.call(this, port, "127.0.0.1", rest.find((each) => typeof each == "function"));
};
const plainFetch = fetch;
globalThis.fetch = async (...request) => {
  const reply = await plainFetch(...request);
  return Object.defineProperty(reply, "headers", { value: new Headers(reply.headers) });
};"""


def install_peers():
    if not (PEERS / "litellm/bin/litellm").exists():
        subprocess.run(["uv", "venv", "-q", "--clear", PEERS / "litellm"], check=True)
        install = ["uv", "pip", "install", "-q", "--compile-bytecode", "-p", PEERS / "litellm"]
        subprocess.run([*install, "litellm[proxy]==1.108.22"], check=True)
    if not PORTKEY.exists():
        install = ["npm", "install", "--silent", "--ignore-scripts", "--prefix", PEERS / "portkey"]
        subprocess.run([*install, "@portkey-ai/gateway@1.15.2"], check=True)


async def hermes_requests(world):
    """What real Hermes sends after three tool calls, and that loop grown to ten times the size."""
    command = {"command": f"head -c 4000 {json.decoder.__file__}"}
    steps = [
        {"tool": "terminal", "arguments": command | {"timeout": 30 + n}} for n in range(STEPS - 1)
    ]
    world.provider.set("alpha", script=steps)
    await world.hermes("-z", "Explain how this JSON decoder works.")
    real = max((seen.body for seen in world.provider.completions()), key=lambda b: len(str(b)))
    opening, loop = real["messages"][:2], json.dumps(real["messages"][2:])
    repeats = round(9 * len(json.dumps(real)) / len(loop)) + 1
    old = ' "call_'  # begins each id
    grown = [m for n in range(repeats) for m in json.loads(loop.replace(old, f"{old}{n}"))]
    return real, real | {"messages": opening + grown}


class Latency(NamedTuple):
    first: float  # the median of conversations' first requests, which the pool has to read whole
    later: float  # and of the others
    p99: float  # of all

    @classmethod
    def of(cls, runs):
        first = [run[0] for run in runs]
        later = [seconds for run in runs for seconds in run[1:]]
        p99 = statistics.quantiles(first + later, n=100, method="inclusive")[-1]
        return cls(statistics.median(first), statistics.median(later), p99)

    def over(self, direct):
        return Latency(
            self.first - direct.first, self.later - direct.later, self.p99 - direct.later
        )


class Bench:
    def __init__(self, world, session):
        self.world, self.session = world, session
        self.ports, self.pids, self.numbers = {}, {}, itertools.count()
        self.headers = {"Authorization": f"Bearer {KEY}", "Content-Type": "application/json"}

    async def launch(self, name, *argv, **env):
        """`{port}` stands for a free one. The world ends the process, since it has its HOME."""
        self.ports[name] = port = free_port()
        env = self.world.env | {"PATH": os.environ["PATH"]} | env
        argv = [str(each).replace("{port}", str(port)) for each in argv]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.pids[name] = subprocess.Popen(argv, env=env, cwd=self.world.folder, **quiet).pid

    async def launch_all(self, with_peers):
        servers, folder = Path(__file__).with_name("pool_servers.py"), self.world.folder
        await self.launch("direct", sys.executable, servers, "{port}")
        self.upstream = f"http://127.0.0.1:{self.ports['direct']}/v1"
        chat = f"{self.upstream}/chat/completions"
        await self.launch("pass-through", sys.executable, servers, "{port}", chat)
        if not with_peers:
            return
        member = {"model": "openai/large", "api_base": self.upstream, "api_key": KEY}
        config = {
            "model_list": [{"model_name": "pool", "litellm_params": member}],
            "litellm_settings": {"telemetry": False},
            "general_settings": {"master_key": KEY},
        }
        (folder / "litellm.yaml").write_text(json.dumps(config))
        options = "--config litellm.yaml --host 127.0.0.1 --port {port} --telemetry False".split()
        offline = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_LOG": "ERROR"}
        await self.launch("LiteLLM", PEERS / "litellm/bin/litellm", *options, **offline)
        (folder / "shim.cjs").write_text(SHIM)
        options = ["-r", folder / "shim.cjs", PORTKEY, "--port={port}", "--headless"]
        await self.launch("Portkey", "node", *options, NODE_ENV="production")
        self.headers |= {"x-portkey-provider": "openai", "x-portkey-custom-host": self.upstream}

    async def start_pool(self):
        world = self.world
        endpoints = world.config()["providers"]
        endpoints["alpha"]["base_url"] = self.upstream
        world.edit_config(providers=endpoints)
        world.env["HERMESCTL_API_KEY"] = KEY
        await world.ctl("brain", "pool")
        await world.start()
        self.ports["pool"], self.pids["pool"] = world.port, world.process.pid

    async def ask(self, name, body):
        url = f"http://127.0.0.1:{self.ports[name]}/v1/chat/completions"
        async with self.session.post(url, data=body, headers=self.headers) as response:
            answer = await response.read()
        assert response.status == 200 and b"instant" in answer, (name, answer)

    async def wait_for_all(self, body):
        async with asyncio.timeout(120):
            for name in self.ports:
                while True:
                    with suppress(aiohttp.ClientConnectionError):
                        await self.ask(name, body)
                        break
                    await asyncio.sleep(0.1)

    def pin(self):
        """Each proxy gets the last core. The client and the provider share the others."""
        if hasattr(os, "sched_setaffinity") and len(cores := sorted(os.sched_getaffinity(0))) > 1:
            for name, pid in (self.pids | {"direct ": os.getpid()}).items():
                for thread in Path(f"/proc/{pid}/task").iterdir():
                    own = cores[:-1] if name.startswith("direct") else cores[-1:]
                    os.sched_setaffinity(int(thread.name), own)

    async def latencies(self, conversation):
        """The proxies take turns of 30 ms each, so that noise hits all alike."""
        runs = {name: [] for name in self.ports}
        for _ in range(30):
            for name, each in runs.items():
                await self.converse(name, conversation)
                end = time.perf_counter() + 0.03
                while time.perf_counter() < end:
                    each.append(await self.converse(name, conversation))
        direct = Latency.of(runs.pop("direct"))
        return {name: Latency.of(each).over(direct) for name, each in runs.items()}

    async def converse(self, name, conversation):
        """No two requests are the same, and no two conversations open alike."""
        number, seconds = b"%09d" % next(self.numbers), []
        for before, after in conversation:
            body = b"".join((before, number, after))
            started = time.perf_counter()
            await self.ask(name, body)
            seconds.append(time.perf_counter() - started)
        return seconds

    async def throughput(self, name, conversation):
        async def keep_asking():
            count = 0
            while time.perf_counter() < started + 0.6:
                count += len(await self.converse(name, conversation))
            return count

        started = time.perf_counter()
        counts = await asyncio.gather(*(keep_asking() for _ in range(8)))
        return sum(counts) / (time.perf_counter() - started)


def encoded(request, stream):
    fields = {name: value for name, value in request.items() if not name.startswith("stream")}
    streaming = {"stream": True, "stream_options": {"include_usage": True}} if stream else {}
    return json.dumps(streaming | fields | {"model": "pool"}).encode()


def last_steps(request, stream):
    """The requests of the tool loop that ends in this one, cut where the system prompt begins."""
    system, *rest = request["messages"]
    messages = [system | {"content": f"NUMBER {system['content']}"}, *rest]
    ends = [len(messages) - 2 * back for back in reversed(range(STEPS))]
    bodies = [encoded(request | {"messages": messages[:end]}, stream) for end in ends]
    return [body.split(b"NUMBER", 1) for body in bodies]


async def compare(bench, request, stream):
    conversation = last_steps(request, stream)
    added = await bench.latencies(conversation)
    rates = {name: await bench.throughput(name, conversation) for name in added}
    sizes = [sum(map(len, conversation[step])) // 1000 for step in (0, -1)]
    print(f"\n{sizes[0]} to {sizes[1]} KB, {'streamed' if stream else 'unstreamed'}")
    for name, seconds in added.items():
        times = ", ".join(f"{what} +{s * 1e3:.2f} ms" for what, s in seconds._asdict().items())
        print(f"  {name}: {times}, {rates[name]:.0f}/s")
    peers = added.keys() - {"pool", "pass-through"}
    for which in ("first", "later"):
        median, title = {n: getattr(s, which) for n, s in added.items()}, f"  Added to {which} ones"
        report(title, "over the pass-through's", median["pool"] / median["pass-through"], at_most=2)
        if peers:
            quickest = min(median[name] for name in peers)
            report(title, "the best peer's over ours", quickest / median["pool"], at_least=3)
    if peers:
        ratio = rates["pool"] / max(rates[name] for name in peers)
        report("  Requests a second on one core", "over the best peer's", ratio, at_least=2)


async def main():
    if with_peers := "--no-peers" not in sys.argv:
        install_peers()
    async with scratch_world() as world, aiohttp.ClientSession() as session:
        bench = Bench(world, session)
        await bench.launch_all(with_peers)
        requests = await hermes_requests(world)
        await bench.start_pool()
        await bench.wait_for_all(encoded(requests[0], False))
        bench.pin()
        for request in requests:
            for stream in (False, True):
                await compare(bench, request, stream)


if __name__ == "__main__":
    asyncio.run(main())

"""Every command, through each surface, on a small home and on one ten times a heavy user's.

    python -m benchmarks.everywhere [--all] [COMMAND…]

Each is timed until its reply shows that the job is done. It prints the slowest, or those named.
The first run builds what the tests cache: llama.cpp, torch, Whisper and a Piper voice.
"""

import asyncio
import inspect
import statistics
import sys
import time
from collections import defaultdict
from contextlib import AsyncExitStack
from dataclasses import replace

from benchmarks import large_home
from benchmarks.everywhere.cases import SCENES, WITH_NO_PROCESS
from benchmarks.everywhere.stage import Stage
from benchmarks.everywhere.surfaces import REGISTRY, Case
from benchmarks.harness import scratch_world

SURFACES = ("telegram", "discord", "terminal", "dashboard")
ROUNDS, SLOW_ROUND = 3, 2  # a scene that takes over that many seconds is played once
SLOWEST = 25
COMMANDS = {name for name, each in REGISTRY.commands.items() if each.surfaces & {*SURFACES}}


def cases(*scenes):
    return [step for scene in scenes for step in scene if isinstance(step, Case)]


async def play(stage, scene, surface, samples):
    """What the surface does not offer is done in the terminal."""
    fields = {}
    for step in scene:
        if isinstance(step, str):
            done = await stage.world.shell(*step.split())
            assert "error" not in done.data, f"{step}: {done.text}"
            fields = done.data
        elif isinstance(step, Case):
            where = surface if surface in step.command.surfaces else "terminal"
            await asyncio.sleep(0.01)  # at rest
            filled = replace(step, line=step.line.format_map(fields))
            samples[step, where].append(await stage.surfaces[where].run(filled))
        elif inspect.isawaitable(doing := step(stage)):
            await doing


async def timings(names, is_large):
    """Median seconds by case and surface."""
    samples = defaultdict(list)

    async def rehearse(scenes, surfaces):
        for scene in scenes:
            wanted = [case for case in cases(scene) if case.command.name in names]
            offering = [s for s in surfaces if any(s in case.command.surfaces for case in wanted)]
            for _ in range(ROUNDS):
                started = time.monotonic()
                for surface in offering:
                    await play(stage, scene, surface, samples)
                if time.monotonic() - started > SLOW_ROUND:
                    break

    async with AsyncExitStack() as stack:
        stage = Stage(await stack.enter_async_context(scratch_world()))
        await stage.set_up(stack, is_large)
        await rehearse(SCENES, SURFACES)
        await stage.world.stop()
        await rehearse(WITH_NO_PROCESS, ["terminal"])
    return {key: statistics.median(each) for key, each in samples.items()}


def row(title, pairs):
    cells = [f"{small * 1000:.0f} → {large * 1000:.0f}" if small else "" for small, large in pairs]
    print(f"{title:44}" + "".join(f"{cell:>14}" for cell in cells))


async def main(names):
    every = cases(*SCENES, *WITH_NO_PROCESS)
    if missing := COMMANDS - {case.command.name for case in every}:
        sys.exit(f"Add a case to cases.py for: {', '.join(sorted(missing))}.")
    if unknown := names - COMMANDS:
        sys.exit(f"No command is called {', '.join(unknown)}. Quote a name of two words.")
    homes = [await timings(names or COMMANDS, is_large) for is_large in (False, True)]
    timed = [case for case in every if case.command.name in (names or COMMANDS)]
    timed.sort(key=lambda case: -max(homes[1].get((case, each), 0) for each in SURFACES))
    print(f"Milliseconds on a small home → with {large_home.SIZE}")
    print(" " * 44 + "".join(f"{surface:>14}" for surface in SURFACES))
    if not names:
        middles = [
            [statistics.median(t for (_, s), t in home.items() if s == each) for home in homes]
            for each in SURFACES
        ]
        row(f"The median case, of {len(COMMANDS)} commands", middles)
    for case in timed if names or "--all" in sys.argv else timed[:SLOWEST]:
        marks = " *" * bool(case.first or case.asks) + " †" * (case in cases(*WITH_NO_PROCESS))
        row(case.line[:40] + marks, [[home.get((case, s)) for home in homes] for s in SURFACES])
    print("* To its first reply: it starts long work, or waits for a person. † With no process up.")


if __name__ == "__main__":
    asyncio.run(main({word for word in sys.argv[1:] if word != "--all"}))

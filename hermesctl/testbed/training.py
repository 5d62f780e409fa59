"""Training a model in a child process, and leaving it where `/cli-local` finds it."""

import json
import shutil
import signal
import statistics
import sys
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path

import msgspec

from hermesctl.fleet import charts
from hermesctl.inference.local.engines import is_apple_silicon
from hermesctl.jobs import processes
from hermesctl.state import extras
from hermesctl.state.errors import Refusal
from hermesctl.state.settings import Settings
from hermesctl.testbed.tasks import Task

DEFAULT_MODEL = "Qwen/Qwen2.5-1.5B-Instruct"
_CONVERTER = "convert_hf_to_gguf.py"
_LONGEST = 30 * 86400


class Course(msgspec.Struct, frozen=True):
    model: str
    tasks: list[Task]
    steps: int
    generations: int
    reply_tokens: int
    learning_rate: float
    rank: int


async def train(
    course: Course, target: Path, settings: Settings, on_step: Callable[[float], Awaitable[None]]
) -> list[str]:
    """Returns what went wrong after the weights were safe."""
    extras.require("train", "torch", "trl", "peft", "gguf")
    converter, rewards, has_learned = _converter(settings), list[float](), False
    env = {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}
    env |= settings.child_environment()

    async def note(line: str) -> None:
        nonlocal has_learned
        earned = [*map(float, line.split())]
        has_learned = has_learned or len(set(earned)) > 1
        rewards.append(statistics.fmean(earned))
        await on_step(rewards[-1])

    with tempfile.TemporaryDirectory(dir=settings.folder("training")) as scratch:
        argv = processes.own_module("testbed.trainer", scratch)
        stdin = msgspec.json.encode(course).decode()
        done = await processes.run(argv, env, timeout=_LONGEST, stdin=stdin, on_line=note)
        if done.code == -signal.SIGKILL:
            raise Refusal("Training was killed, likely for memory. Use fewer --generations.")
        if done.code:
            raise Refusal(f"Training {course.model} failed. {done.complaint.splitlines()[-1]}")
        if not has_learned:
            raise Refusal(
                "The model did not change, so it was not kept: it learns from the better replies "
                "of a step, and all earned the same. Use tasks that it sometimes gets right, or "
                "more --generations."
            )
        shutil.move(Path(scratch, "model"), target)
    (target / "rewards.json").write_text(json.dumps(rewards))
    (target / "rewards.png").write_bytes(await charts.png(settings, "rewards", values=rewards))
    if converter:
        gguf = ("--outtype", "f16", "--outfile", target / f"{target.name}.gguf")
        done = await processes.run((sys.executable, converter, target, *gguf), env, timeout=7200)
        if done.code:
            Path(gguf[-1]).unlink(missing_ok=True)
            return [f"llama.cpp could not convert it, so only MLX can serve it: {done.complaint}"]
    return []


def _converter(settings: Settings) -> Path | None:
    """llama.cpp serves only GGUF files. MLX, on a Mac, serves the weights as they are."""
    clone = settings.home / "llama.cpp"
    found = shutil.which(_CONVERTER, path=settings.environ.get("PATH")) or clone / _CONVERTER
    if Path(found).is_file():
        return Path(found)
    if is_apple_silicon():
        return None
    raise Refusal(
        "To serve the trained model, llama.cpp's converter is needed. Get it with "
        f"`git clone --depth 1 https://github.com/ggml-org/llama.cpp {clone}`."
    )

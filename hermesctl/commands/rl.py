"""`hermesctl rl batch`, `compress` and `train`."""

import time
from contextlib import nullcontext
from typing import Annotated

from hermesctl.commands.evals import testable
from hermesctl.commands.registry import Arg, Caller, Effect, command
from hermesctl.commands.reply import Block, Reply, Text, listing, plural
from hermesctl.hermes.home import Home
from hermesctl.state import clock
from hermesctl.state.errors import Refusal, UsageError
from hermesctl.state.secrets import Secrets
from hermesctl.state.settings import Settings
from hermesctl.testbed import cluster, compression, training
from hermesctl.testbed.attempts import Attempt
from hermesctl.testbed.batch import BatchRun, folder_name
from hermesctl.testbed.harness import Harness
from hermesctl.testbed.subjects import Subjects
from hermesctl.testbed.tasks import SHIPPED, Task, numbered
from hermesctl.testbed.training import DEFAULT_MODEL, Course

MOST_WORKERS = 512


@command("rl batch", Effect.SPENDS, local=True)
async def batch(
    home: Home,
    caller: Caller,
    finder: Subjects,
    harness: Harness,
    settings: Settings,
    secrets: Secrets,
    /,
    *,
    dataset: Annotated[str, Arg("A JSONL file of prompts, or a task file")] = "",
    run_name: Annotated[str, Arg("Use the same name again to resume")] = "",
    workers: Annotated[int, Arg("How many tasks run at once")] = 4,
    backend: Annotated[str, Arg("A brain or worker other than the primary", testable)] = "",
    model: Annotated[str, Arg("The model to use", short="m")] = "",
    toolsets: Annotated[str, Arg("Hermes's toolsets, comma-separated")] = "",
    unsafe: Annotated[bool, Arg("Let it run commands and leave its folder")] = False,
    ray: Annotated[str, Arg("The address of a Ray cluster to run on")] = "",
) -> Reply:
    """Record scored trajectories for a dataset."""
    if not (dataset and run_name):
        raise UsageError("Give both, as in: hermesctl rl batch --dataset p.jsonl --run-name first")
    if not 1 <= workers <= MOST_WORKERS:
        raise UsageError(f"--workers takes 1 to {MOST_WORKERS}.")
    source = caller.path(dataset)
    is_checked = {task.name: bool(task.checks) for _, task in numbered(source)}
    names = is_checked.keys()
    subject = await finder.find(home, backend, model, toolsets, unsafe)
    if ray and subject.is_worker:
        raise UsageError("A worker signs in on this machine, so it cannot run with --ray.")
    run = BatchRun(settings.folder("runs") / folder_name(run_name), subject, secrets)
    with run.opened():
        left, began, recorded, refusal = len(names - run.done), time.monotonic(), 0, ""
        await _say(caller, f"{subject.title}: {left} of {plural(len(names), 'task')} to do")
        if unscored := len(names) - sum(is_checked.values()):
            await _say(caller, f"{plural(unscored, 'task')} with no `checks` will get no score.")

        async def note(task: Task, attempt: Attempt) -> None:
            nonlocal recorded, refusal
            verdict = "skipped" if attempt.verdict == "skipped" else run.add(task, attempt)
            recorded += verdict != "skipped"
            refusal = attempt.why if verdict == "skipped" else refusal
            place = f"[{len(names) - left + recorded}/{len(names)}]"
            rest = _time_left(began, recorded, left)
            await _say(caller, f"{place} {task.name} {verdict}: {attempt.why}".rstrip(": ") + rest)

        tasks = (task for _, task in numbered(source) if task.name not in run.done)
        async with cluster.connected(ray, settings) if ray and left else nullcontext() as elsewhere:
            stopped = await harness.run(home, subject, tasks, note, workers, elsewhere)
    left -= recorded
    counts = ", ".join(f"{count} {verdict}" for verdict, count in run.verdicts.most_common())
    blocks: list[Block] = [f"Recorded in {run.path}: {counts or 'none yet'}."]
    if left:
        blocks.append(Text(f"{plural(left, 'task')} left: {stopped or refusal}", "verbatim"))
        blocks.append("Run the same command again to go on.")
    data = {"path": str(run.path), "left": left, "verdicts": dict(run.verdicts)}
    return Reply(blocks, data=data, ok=not left)


@command("rl compress", Effect.CHANGES, local=True)
async def compress(
    caller: Caller,
    /,
    *,
    input: Annotated[str, Arg("Trajectories, from rl batch or from Hermes")] = "",
    output: Annotated[str, Arg("The file to write")] = "",
    max_tokens: Annotated[int, Arg("The most that one may take")] = 15_000,
    model: Annotated[str, Arg("Whose tokenizer counts", short="m")] = DEFAULT_MODEL,
) -> Reply:
    """Shorten trajectories to fit a model's context."""
    if not (input and output):
        raise UsageError("Give both, as in: hermesctl rl compress --input a.jsonl --output b.jsonl")
    if max_tokens < 256:
        raise UsageError("--max-tokens takes 256 or more.")
    source, target = caller.path(input), caller.path(output)
    if source.exists() and not source.is_file():
        raise UsageError(f"{source} is not a file. Name a .jsonl file.")
    if target.resolve() == source.resolve() or (target.exists() and not target.is_file()):
        raise UsageError("--output has to be a file other than the input, which is kept.")
    total = compression.check(source)
    count = compression.token_counter(_model(caller, model))
    began = shown = time.monotonic()

    async def look(tally: compression.Tally) -> None:
        nonlocal shown
        if time.monotonic() - shown > 5:
            shown = time.monotonic()
            await _say(caller, f"[{tally.lines}/{total}]{_time_left(began, tally.lines, total)}")

    tally = await compression.compress(source, target, max_tokens, count, look)
    kept = tally.lines - len(tally.dropped)
    text = f"Wrote {kept:,} of {tally.lines:,} to {target}." if kept else "Nothing was written."
    if tally.shortened:
        text += f" Shortened {tally.shortened:,}, from {tally.tokens_before:,} tokens"
        text += f" to {tally.tokens_after:,}."
    if tally.dropped:
        text += f"\nLeft out lines {listing([*map(str, tally.dropped)], 10)}: their system prompt,"
        text += f" tools, and first and last turns alone are over {max_tokens:,} tokens."
        text += " A higher --max-tokens keeps them."
    return Reply([text], data=vars(tally), ok=bool(kept))


@command("rl train", Effect.CHANGES, local=True)
async def train(
    caller: Caller,
    settings: Settings,
    /,
    *,
    dataset: Annotated[str, Arg("Tasks, prompts or a batch's trajectories")] = "",
    name: Annotated[str, Arg("What to call the trained model")] = "trained",
    model: Annotated[str, Arg("A hub name or folder to start from", short="m")] = DEFAULT_MODEL,
    steps: Annotated[int, Arg("Each step tries one task")] = 200,
    generations: Annotated[int, Arg("Replies compared in a step")] = 8,
    reply_tokens: Annotated[int, Arg("The longest reply")] = 256,
    learning_rate: Annotated[float, Arg("The size of an update")] = 5e-5,
    rank: Annotated[int, Arg("LoRA's rank")] = 16,
) -> Reply:
    """Improve a small model with GRPO and LoRA, for /cli-local to serve."""
    if min(steps, generations - 1, reply_tokens, rank) < 1 or not 0 < learning_rate < 1:
        raise UsageError("Use 2 or more generations, a learning rate under 1, and numbers over 0.")
    if (target := settings.folder("models") / folder_name(name)).exists():
        raise Refusal(f"There is already a model called {name}. Choose another --name.")
    tasks = [task for _, task in numbered(caller.path(dataset) if dataset else SHIPPED)]
    course = Course(
        _model(caller, model), tasks, steps, generations, reply_tokens, learning_rate, rank
    )
    began, rewards = time.monotonic(), list[float]()

    async def note(reward: float) -> None:
        rewards.append(reward)
        rest = _time_left(began, len(rewards), steps)
        await _say(caller, f"[{len(rewards)}/{steps}] reward {reward:.2f}{rest}")

    await _say(caller, f"Training {model} on {plural(len(tasks), 'task')}.")
    problems = await training.train(course, target, settings, note)
    few = max(len(rewards) // 5, 1)
    lines = [
        f"Training took {clock.duration(time.monotonic() - began)}. The mean reward went from "
        f"{sum(rewards[:few]) / few:.2f} to {sum(rewards[-few:]) / few:.2f}: see "
        f"{target / 'rewards.png'}.",
        f"Serve it with `hermesctl local start {name}`.",
        *["It has seen the shipped tasks, so measure it with --tasks of your own."] * (not dataset),
    ]
    data = {"path": str(target), "rewards": rewards}
    return Reply([*lines, *problems], data=data, ok=not problems)


def _model(caller: Caller, typed: str) -> str:
    return str(path) if (path := caller.path(typed)).exists() else typed


def _time_left(began: float, done: int, total: int) -> str:
    seconds = (time.monotonic() - began) / max(done, 1) * (total - done)
    return f" · about {clock.duration(seconds)} left" if 0 < done < total else ""


async def _say(caller: Caller, text: str) -> None:
    await caller.tell(Reply([Text(text, "verbatim")]))

"""`/cli-eval`."""

from typing import Annotated, Any

import msgspec

from hermesctl.commands.jobs.desk import Jobs
from hermesctl.commands.jobs.kinds import job_kind
from hermesctl.commands.registry import Arg, Caller, Effect, command
from hermesctl.commands.reply import Block, File, Reply, Table, Text, button, heading, plural
from hermesctl.fleet import charts
from hermesctl.fleet.backends import Backends, short_name
from hermesctl.fleet.ledger import Ledger
from hermesctl.fleet.scores import Score, Scores
from hermesctl.hermes.home import Home
from hermesctl.jobs.store import Job
from hermesctl.state import clock
from hermesctl.state.errors import Refusal, UsageError
from hermesctl.state.settings import Settings
from hermesctl.testbed.attempts import Attempt
from hermesctl.testbed.harness import Harness
from hermesctl.testbed.subjects import OURS, Subject, Subjects
from hermesctl.testbed.tasks import Task, read_tasks

MOST_BACKENDS = 12
_FAULTS_SHOWN = 5
# Guesses for one task, until a backend has been measured.
_CALLS, _BRAIN_TOKENS, _WORKER_TOKENS = 3, 10_000, 50_000
_MARKS = {"passed": "✓", "failed": "✗", "skipped": "–"}
_COLUMNS = ["Backend", "Passed", "95% interval", "Time per task", "Tokens per task"]


class Exam(msgspec.Struct):
    subjects: list[Subject]
    tasks: list[Task]
    is_ranked: bool  # only the shipped tasks with the usual tools compare like with like


def testable(home: Home, backends: Backends, /) -> list[str]:
    ready = [b for b in backends.all(home) if b.is_set_up and b.id != "worker:hermes"]
    names = [each.name for each in ready if each.kind in ("brain", "worker")]
    return list(dict.fromkeys([*names, *OURS]))


@command("eval", Effect.SPENDS)
async def evaluate(
    home: Home,
    caller: Caller,
    finder: Subjects,
    scores: Scores,
    ledger: Ledger,
    jobs: Jobs,
    /,
    backends: Annotated[list[str], Arg("Brains or workers, or name=model", testable)] = [],  # noqa: B006
    *,
    tasks: Annotated[str, Arg("In a terminal, a file of your own tasks")] = "",
    query: Annotated[str, Arg("One prompt to run instead, in quotes")] = "",
    model: Annotated[str, Arg("The model to use", short="m")] = "",
    toolsets: Annotated[str, Arg("Hermes's toolsets, comma-separated")] = "",
    unsafe: Annotated[bool, Arg("In a terminal, let it run commands and leave its folder")] = False,
    yes: Annotated[bool, Arg("Start without showing the cost")] = False,
) -> Reply:
    """Measure brains or workers on real agent tasks."""
    in_terminal = caller.surface == "terminal"
    if (tasks or unsafe) and not in_terminal:
        raise Refusal("--tasks and --unsafe work only in a terminal: run `hermesctl eval` there.")
    if tasks and query:
        raise UsageError("Give either --tasks or --query.")
    if len(backends) > MOST_BACKENDS:
        raise UsageError(f"Name up to {MOST_BACKENDS} backends in one run.")
    found = [await finder.find(home, name, model, toolsets, unsafe) for name in backends or [""]]
    subjects = list(dict.fromkeys(found))
    if query.strip():
        chosen = [Task(query, "query")]
    else:
        chosen = read_tasks(caller.path(tasks)) if tasks else read_tasks()
    if not (in_terminal or yes):
        names = [f"{'worker' if s.is_worker else 'brain'}:{s.name}={s.model}" for s in subjects]
        run = button("Run", "eval", backends=names, query=query, yes=True)
        return _estimate(subjects, len(chosen), scores, ledger, Reply([], [run]))
    exam = Exam(subjects, chosen, is_ranked=not (tasks or query.strip() or unsafe))
    title = f"Eval: {plural(len(chosen), 'task')} on {', '.join(s.title for s in subjects)}"
    note = f"{title}. It outlasts Ctrl+C: `hermesctl jobs` cancels it." * in_terminal
    return await jobs.start(eval_job, exam, caller, title, watch=in_terminal, note=note)


@command("eval scores")
async def stored(home: Home, scores: Scores, /) -> Reply:
    """Show the stored scores on the shipped tasks, best first."""
    ranked = sorted(scores.all().items(), key=lambda each: -each[1].interval[0])
    titled = {short_name(id, home) + f" ({m})" * bool(m): score for (id, m), score in ranked}
    if not titled:
        return Reply(["No scores yet. /cli-eval measures the primary brain."], data={"scores": []})
    rows = [[title, *_cells(score), clock.relative(score.at)] for title, score in titled.items()]
    data = [{"title": title, **_data(score)} for title, score in titled.items()]
    return Reply([heading("Eval scores"), Table([*_COLUMNS, "Run"], rows)], data={"scores": data})


async def _wrap_up(settings: Settings, /, job: Job[Exam], problem: str) -> Reply:
    reply = await _result(job, settings, problem or "the run was cancelled")
    return msgspec.structs.replace(reply, ok=False)


@job_kind("eval", Exam, limit=1, wrap_up=_wrap_up)
async def eval_job(
    home: Home, harness: Harness, scores: Scores, settings: Settings, /, job: Job[Exam]
) -> Reply:
    exam = job.spec

    async def sit(place: int, subject: Subject) -> None:
        done = {attempt.task for attempt in _attempts(job, place)}

        async def note(task: Task, attempt: Attempt) -> None:
            attempt.messages, attempt.tools = [], []
            with (job.folder / f"attempts-{place}").open("ab") as file:
                file.write(msgspec.json.encode(attempt) + b"\n")
            if exam.is_ranked and attempt.verdict != "skipped":
                row = (task.name, attempt.verdict == "passed", attempt.seconds, attempt.tokens)
                await scores.record(subject.backend, subject.model, *row)
            done.add(task.name)
            why = f": {attempt.why}" * bool(attempt.why)
            job.step(f"{_MARKS[attempt.verdict]} {subject.name} {task.name}{why}")
            await job.describe(f"{subject.title}: {len(done)} of {len(exam.tasks)}")

        left = [task for task in exam.tasks if task.name not in done]
        await job.save(**{f"stopped {place}": await harness.run(home, subject, left, note)})

    for place, subject in enumerate(exam.subjects):
        await sit(place, subject)
    return await _result(job, settings, "")


def _attempts(job: Job[Exam], place: int) -> list[Attempt]:
    path = job.folder / f"attempts-{place}"
    return msgspec.json.Decoder(Attempt).decode_lines(path.read_bytes()) if path.exists() else []


async def _result(job: Job[Exam], settings: Settings, cut_short: str) -> Reply:
    tasks, rows, bars, results = job.spec.tasks, [], [], []
    notes: list[Block] = []
    for place, subject in enumerate(job.spec.subjects):
        attempts = _attempts(job, place)
        counted = [attempt for attempt in attempts if attempt.verdict != "skipped"]
        score = _score(counted)
        faults = [f"✗ {each.task}: {each.why}"[:160] for each in counted if each.why]
        faults[_FAULTS_SHOWN:] = [f"and {n} more" for n in [len(faults) - _FAULTS_SHOWN] if n > 0]
        if missing := len(tasks) - len(counted):
            whys = [each.why for each in attempts if each.verdict == "skipped"]
            why = job.checkpoint.get(f"stopped {place}") or next(iter(whys), cut_short)
            faults.append(f"{plural(missing, 'task')} not counted: {why}")
        if not tasks[0].checks:
            faults += [
                f"{a.answer}\n\n{a.seconds:.1f} s, {a.tokens:,} tokens".strip() for a in counted
            ]
        notes += ["", heading(subject.title), Text("\n".join(faults), "verbatim")] * bool(faults)
        cells = _cells(score)
        rows.append([subject.title, *cells])
        note = f"{cells[0]} passed  ·  {cells[2]} and {cells[3]} a task"
        bars += [{"title": subject.title, "note": note, **_data(score)}] * bool(counted)
        details = {"backend": subject.backend, "model": subject.model}
        results.append(details | _data(score) | {"tasks": msgspec.to_builtins(attempts)})
    reply = Reply(notes[1:], data={"results": results}, ok=bool(bars))
    if tasks[0].checks:
        reply.blocks = [heading(f"Eval: {plural(len(tasks), 'task')}"), Table(_COLUMNS, rows)]
        reply.blocks += notes
        try:
            pngs = [await charts.png(settings, "scores", rows=bars)] if bars else []
            reply.files = [File("eval.png", png, "photo") for png in pngs]
        except Refusal as problem:
            reply.blocks.append(f"⚠️ {problem}")
    return reply


def _estimate(
    subjects: list[Subject], count: int, scores: Scores, ledger: Ledger, reply: Reply
) -> Reply:
    reply.blocks.append(heading(f"Run {plural(count, 'task')}?"))
    known, reply.data["tokens"] = scores.all(), {}
    for subject in subjects:
        measured = known.get((subject.backend, subject.model), Score()).tokens
        tokens = count * (measured or (_WORKER_TOKENS if subject.is_worker else _BRAIN_TOKENS))
        tokens = reply.data["tokens"][subject.backend] = int(float(f"{tokens:.2g}"))
        calls = plural(count, "run") if subject.is_worker else plural(count * _CALLS, "call")
        basis = "going by its last eval" if measured else "a guess"
        line = f"{subject.title}: about {tokens:,} tokens in {calls} ({basis})."
        if denial := ledger.check(subject.backend):
            line += f" It is {denial.why}."
        elif caps := ledger.allowances(subject.backend):
            line += f" Cap: {min(caps, key=lambda a: a.cap - a.used).describe()}."
        reply.blocks.append(line)
    return reply


def _score(counted: list[Attempt]) -> Score:
    passed, count = sum(each.verdict == "passed" for each in counted), len(counted)
    seconds, tokens = sum(each.seconds for each in counted), sum(each.tokens for each in counted)
    return Score(passed, count, seconds / count, tokens / count) if count else Score()


def _cells(score: Score) -> list[str]:
    if not score.counted:
        return ["no result", "", "", ""]
    low, high = score.interval
    passed = f"{score.passed}/{score.counted} ({score.rate:.0%})"
    cost = [f"{score.seconds:.1f} s", f"{score.tokens:,.0f} tokens"]
    return [passed, f"likely {low:.0%}–{high:.0%}", *cost]


def _data(score: Score) -> dict[str, Any]:
    low, high = score.interval
    fields = {name: getattr(score, name) for name in ("passed", "counted", "seconds", "tokens")}
    return fields | {"rate": score.rate, "low": low, "high": high}

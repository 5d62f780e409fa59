"""What is timed. Each scene is a list of steps that leaves the home as it found it.

A step is a `Case`, a line that is only run, or a method of the stage. A line may hold a field of
the last reply's data, as in `{job}`.
"""

from benchmarks.everywhere.stage import GUEST, Stage, with_torch
from benchmarks.everywhere.surfaces import Case
from tests.hermes_home import UNPINNED_JOB
from tests.standins.fake_telegram import TOKEN

EDIT = "delegate --wait --in shop edit a file"
SCENES = [
    # The rescue
    [
        Case("status", "Hermes on"),
        Case("help", "undo: "),
        Case("help brain", "The brain to switch to"),
    ],
    [Case("logs hermesctl", "is running on"), Case("logs agent", "a tool ran")],
    [Case("profile", "Hermes profiles"), Case("profile default", "now act on")],
    [
        Case("brain", "Brain on"),
        Case("brain test beta", "answered in"),
        Case("brain test all", "answered in"),
    ],
    [Case("brain beta", "Switched to beta"), Case("history", "→ beta"), Case("undo", "Undone")],
    [
        Case("brain beta --for 2h", "Switched to beta"),
        Case("brain return never", "is cancelled"),
        "undo",
    ],
    [Case("brain chain", "Tried in order"), Case("brain chain free", "Proposed fallbacks")],
    [Case("brain chain remove beta", "None."), Case("brain chain set beta", "1. beta")],
    [Case("brain chain add beta beta-small", "2. beta"), "undo"],
    [
        Case("brain start", "is up", first="Starting the gateway"),
        Case("brain restart", "is up", first="Restarting the gateway"),
        Case("brain stop", "is stopped"),
    ],
    [Case("doctor", "Doctor: Hermes 0."), Stage.expose_keys, Case("doctor protect", "Now private")],
    ["brain beta", "undo", Stage.break_config, Case("doctor restore", "Restored")],
    [
        Case("alerts", "Open incidents"),
        Case("alerts mute", "Muted everything"),
        Case("alerts unmute", "Nothing is muted"),
    ],
    [Case("alerts quiet 03:00-03:01", "Alerts wait"), "alerts quiet off"],
    # Crons
    [Case("crons", "Crons on"), Case("crons show morning digest", "Schedule: ")],
    [
        Case("crons pause morning digest", "Paused morning"),
        Case("crons resume morning digest", "Resumed morning"),
    ],
    [
        Case(f"crons pin {UNPINNED_JOB} beta", "Pinned morning"),
        Case("crons unpin morning digest", "Unpinned morning"),
    ],
    [Case("crons move beta alpha", "Pinned pinned report"), "undo"],
    [Stage.drift_a_cron, Case("crons repin", "Re-pinned morning")],
    [Case("crons run morning digest", "morning digest ran", first="Running morning")],
    [Stage.fail_a_cron, Case("crons rerun", "morning digest ran", first="Running morning")],
    # The ledger
    [Case("usage", "Usage today", then_file=True), Case("usage month", "Usage in", then_file=True)],
    [Case("usage week --chart", "last 7 days", has_file=True)],
    [Case("usage csv month", "by day", has_file=True), Case("usage crons month", "Cron usage")],
    [Case("usage quota", "balance 7.50")],
    [Case("limit beta 10k", "of 10,000"), Case("limit", "today"), Case("limit beta off", "None.")],
    [Case("limit share codex on", "share their caps"), Case("import", "Caps for 1 backend")],
    [Case("keys", "Keys on"), Case("keys reset beta", "no longer resting")],
    [
        Case("keys add alpha --label work", "Verified", typed="sk-standin-alpha-0002"),
        Case("keys remove alpha work", "Removed work"),
    ],
    [Case("keys signin nous", "Signed in to nous", first="WXYZ-1234"), Stage.forget_sign_ins],
    # The pool, and talking
    [
        Case("route ada coding", "coding: ada"),
        Case("routes", "coding: ada"),
        Case("route remove ada coding", "by priority"),
    ],
    [
        Case("routes why fix my query", "reads like coding"),
        Case("brain pool", "Switched to the pool"),
        "undo",
    ],
    [
        Case("pool add beta beta-small", "Added beta"),
        Case("pool", "Pool on"),
        Case("pool move 1 2", "Moved "),
        Case("pool remove beta beta-small", "Removed beta"),
    ],
    [Case("ask hello", "reply from alpha"), Case("chat", "reply from alpha", typed="hello")],
    # Workers and jobs
    [
        Case("backends", "alpha (brain)"),
        Case("scan", "ada: "),
        Case("scan test ada", "ada: answered"),
    ],
    [Case("catalog check", "Current: ")],
    [Case("scan open", "Started Antigravity", first="Opening")],
    [Case("install tool", "This will run", asks=True)],
    [Case("project", "shop"), Case("project shop", "shop"), "project none"],
    [Case("project remove shop", "shop"), Case("project add shop", "(edit files)"), "project none"],
    [Case("delegate --wait --in none say hello", "ada did it")],
    [Case("jobs", "say hello"), Case("jobs 1", "Job 1 done"), Case("jobs result 1", "ada did it")],
    [Case("jobs log 1", "Job 1"), Case("jobs watch 1", "ada did it")],
    [Case("jobs retry 1 --wait", "ada did it"), Case("jobs reply --wait 1 again", "ada did it")],
    ["delegate --wait --in none --read-only look", Case("jobs allow {job} --wait", "ada did it")],
    ["delegate --in none wait for me", Case("jobs cancel {job}", "is cancelled")],
    [
        Stage.flag_a_file,
        "delegate --wait --in flagged hi",
        Case("jobs accept {job} --wait", "ada did it"),
    ],
    [EDIT, Case("jobs diff {job}", "+new"), Case("jobs discard {job}", "Discarded job")],
    [EDIT, Case("jobs apply {job}", "Applied job"), Stage.commit],
    [EDIT, Case("jobs keep {job}", "is kept in shop")],
    [EDIT, Case("jobs push {job}", "Pushed job")],
    # Local brains
    [Case("local", "Local model"), Case("local models", "On this machine")],
    [Case("local pull someone/tiny", "is here"), Stage.forget_downloads],
    [
        Case("local start parrot", "is loaded"),
        Case("brain local --force", "Switched to"),
        "undo",
        Case("local stop", "is stopped"),
    ],
    [
        Case("webgpu", "/webgpu/#"),
        Stage.open_a_tab,
        Case("webgpu tabs", "Scripted 1B"),
        Case("brain webgpu", "Switched to"),
        "undo",
        Case("webgpu revoke all", "Revoked every"),
    ],
    # Media
    [Case("media", "pollinations"), Case("media select fal", "now uses fal"), "undo"],
    [
        Stage.serve_picture,
        Case("image --wait a kite", "Image by", has_file=True),
        Case("media test pollinations", "pollinations works", has_file=True),
    ],
    [Stage.serve_video, Case("video --wait -b fal-video a kite", "Video by", has_file=True)],
    [Stage.serve_music, Case("music --wait calm piano", "Music by", has_file=True)],
    [Case("say hello", "", has_file=True)],
    ["media test whisper-local", Case("transcribe note.ogg", "status")],
    # Evals and training
    [Case("eval ada --query hello --yes", "ada did it"), Case("eval scores", "1/1")],
    [
        Case(
            "rl batch --dataset prompts.jsonl --run-name r --backend ada", "1 passed", first="to do"
        ),
        Stage.forget_runs,
    ],
    [
        Case(
            "rl compress --input long.jsonl --output out.jsonl --max-tokens 2000 -m tokenizer.json",
            "Shortened 1",
        )
    ],
    [
        Case(
            "rl train --dataset prompts.jsonl",
            "",
            first="Training",
            program=with_torch(),
            starts="hermesctl.testbed.trainer",
        )
    ],
    # Access, skills and plugins
    [Case("dashboard", "works once"), Case("dashboard signout", "Ended"), Stage.sign_in],
    [
        Case("dashboard tunnel", "stays up", first="Opening a tunnel"),
        Case("dashboard tunnel off", "Nothing is public"),
    ],
    [Case("connect telegram", "Connected to", typed=TOKEN), Case("pair telegram", "To pair")],
    [Stage.pair_a_guest, Case(f"unpair telegram {GUEST}", "no longer paired")],
    [
        Case("check", "No findings in"),
        Case("copycode", "1 skill in"),
        Case("skills import", "1 skill in"),
    ],
    ["skills import", Case("skills add {preview}", "Imported 1"), Case("skills", "greet"), "undo"],
    [Case("plugin install", "is installed"), Case("plugin uninstall", "is removed")],
    [Case("service", "is not installed")],
    [Case("completion bash", "complete -o"), Case("completion after brain", "brain")],
]
WITH_NO_PROCESS = [
    [Case("status", "Gateway"), Case("brain beta beta-small", "Switched to beta"), "undo"],
    [
        Case("service install", "now runs as a service"),
        Case("service uninstall", "is removed"),
    ],
]

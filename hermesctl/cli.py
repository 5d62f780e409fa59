"""The `hermesctl` program.

A command for the running process needs only a socket, so nothing else is imported until then.
"""

import gc
import json
import os
import socket
import sys

USAGE = """\
hermesctl, the remote control for Hermes Agent

  hermesctl              the process, with a console; a first run guides set-up
  hermesctl run          the process with no console, for a service
  hermesctl demo         rescue a practice Hermes, with no account
  hermesctl NAME ARGS…   one command; `hermesctl help` lists them; --json prints one object"""

_OF_THE_SHELL = ("PATH", "TMUX", "TMUX_PANE", "WEZTERM_PANE", "WEZTERM_UNIX_SOCKET")


def main() -> None:
    try:
        exit_code = _main(sys.argv[1:])
        sys.stdout.flush()
        gc.freeze()  # or the exit would search all that was imported for garbage
        sys.exit(exit_code)
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:  # as under `| head`
        os._exit(1)


def _main(argv: list[str]) -> int:
    if argv[:1] in (["-h"], ["--help"]) or argv in (["run", "--help"], ["demo", "--help"]):
        print(USAGE)
        return 0
    if argv in (["-V"], ["--version"]):
        from importlib.metadata import version

        print(f"hermesctl {version('hermesctl')}")
        return 0
    if os.environ.get("HERMESCTL_JOB"):
        refusal = "A job cannot delegate, or use hermesctl at all. Do the task yourself."
        print(_failure({"as_json": "--json" in argv}, refusal)[0])
        return 1
    try:
        cwd = os.getcwd()
    except FileNotFoundError:  # such as a job's worktree, once it is applied
        cwd = os.environ.get("PWD", os.devnull)
        os.chdir("/")
    if argv in ([], ["run"], ["demo"]):
        return _start("".join(argv))
    if argv[0] in ("run", "demo"):
        print(f"`hermesctl {argv[0]}` takes no arguments.\n\n{USAGE}", file=sys.stderr)
        return 2
    options = argv[: argv.index("--")] if "--" in argv else argv
    words = [word for word in options if word != "--json"] + argv[len(options) :]
    if words and words[0].lower().startswith("/cli"):
        words[0] = words[0][5:]
    hermes_home = os.environ.get("HERMES_HOME", "").strip()
    request = {
        "argv": [os.fsencode(word).decode(errors="replace") for word in words[words[:1] == [""] :]],
        "as_json": "--json" in options,
        "colour": sys.stdout.isatty() and not os.environ.get("NO_COLOR"),
        "hermes_home": hermes_home and os.path.abspath(os.path.expanduser(hermes_home)),
        "cwd": cwd,
        "shell": {name: os.environ[name] for name in _OF_THE_SHELL if name in os.environ},
    }
    text, exit_code = _through_process(request) or _by_itself(request)
    print(text, file=sys.stderr if exit_code == 2 and not request["as_json"] else sys.stdout)
    return exit_code


def _through_process(request: dict[str, object]) -> tuple[str, int] | None:
    with socket.socket(socket.AF_UNIX) as connection:
        here = os.getcwd()
        try:
            # A socket's path may be about 100 bytes, so connect from within its folder.
            os.chdir(os.path.expanduser(os.environ.get("HERMESCTL_HOME") or "~/.hermesctl"))
            connection.connect("control.sock")
        except OSError:
            return None
        finally:
            os.chdir(here)
        try:
            connection.sendall(json.dumps(request).encode() + b"\n")
            for message in map(json.loads, connection.makefile("rb")):
                if "say" not in message:
                    return None if "local" in message else (message["text"], message["exit"])
                print(message["say"], file=sys.stderr, flush=True)
        except (ConnectionError, ValueError):
            pass
    # Running it again could make a change twice.
    return _failure(request, "hermesctl stopped before it answered. See `hermesctl history`.")


def _by_itself(request: dict[str, object]) -> tuple[str, int]:
    gc.set_threshold(200_000)  # imports make many objects, and no garbage
    import asyncio
    import sqlite3

    import msgspec

    from hermesctl import app
    from hermesctl.bot.terminal import Request
    from hermesctl.state.errors import Refusal

    try:
        printed = asyncio.run(app.run_command(dict(os.environ), msgspec.convert(request, Request)))
    except (Refusal, OSError, sqlite3.Error) as problem:
        return _failure(request, str(problem))
    return printed.text, printed.exit_code


def _start(mode: str) -> int:
    from hermesctl import app
    from hermesctl.state.errors import Refusal

    if mode == "run":
        program = app.run_service
    elif mode == "demo":
        from hermesctl.demo import main as program
    else:
        from hermesctl.first_run import main as program
    try:
        app.until_signalled(program(dict(os.environ)))
    except (Refusal, OSError) as problem:
        print(problem, file=sys.stderr)
        return 1
    return 0


def _failure(request: dict[str, object], text: str) -> tuple[str, int]:
    return json.dumps({"ok": False, "text": text, "data": {}}) if request["as_json"] else text, 1

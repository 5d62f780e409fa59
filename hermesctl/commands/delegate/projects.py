"""`/cli-project`."""

import re
from pathlib import Path
from typing import Annotated

import msgspec

from hermesctl.commands.registry import TERMINAL, Arg, Caller, Effect, command
from hermesctl.commands.reply import Block, Reply, Table, Text, button, heading
from hermesctl.fleet.delegation.git import Git
from hermesctl.fleet.delegation.projects import NO_PROJECT, DelegateSettings, Project, Projects
from hermesctl.fleet.delegation.worktrees import Worktrees
from hermesctl.state.errors import Refusal, UsageError
from hermesctl.state.settings import Settings

_RESERVED = (*NO_PROJECT, "add", "use", "remove")


def project_names(projects: Projects, /) -> list[str]:
    return [*projects.all(), NO_PROJECT[0]]


@command("project")
async def list_projects(projects: Projects, /) -> Reply:
    """List the git repositories that jobs may use."""
    known, current = projects.all(), projects.current()
    data = {
        "current": current,
        "projects": {n: msgspec.structs.asdict(p) for n, p in known.items()},
    }
    if not known:
        text = "No projects yet, so jobs run in an empty scratch folder."
        return Reply([text, "Add one in a terminal: `hermesctl project add <folder>`."], data=data)
    rows = [[n + " (current)" * (n == current), p.path, _terms(p)] for n, p in known.items()]
    blocks: list[Block] = [heading("Projects"), Table(["Project", "Folder", "Jobs"], rows)]
    blocks += ["None is current, so jobs run in an empty scratch folder."] * (not current)
    others = [name for name in known if name != current][:11] + [NO_PROJECT[0]] * bool(current)
    return Reply(blocks, [button(f"Use {n}", "project use", name=n) for n in others], data=data)


@command("project use", Effect.CHANGES, implied=True)
async def use(
    projects: Projects,
    settings: Settings,
    /,
    name: Annotated[str, Arg("A project, or `none` for a scratch folder", project_names)],
) -> Reply:
    """Choose where jobs run."""
    settings.require_editable(DelegateSettings, "project", "the project")
    projects.choose(found := projects.find(name))
    return Reply(
        [f"Jobs now run in {found or 'an empty scratch folder'}."], data={"current": found}
    )


@command("project add", Effect.CHANGES, surfaces=TERMINAL)
async def add(
    projects: Projects,
    git: Git,
    worktrees: Worktrees,
    caller: Caller,
    /,
    folder: Annotated[str, Arg("A git repository")] = ".",
    *,
    name: Annotated[str, Arg("By default the folder's")] = "",
    setup: Annotated[str | None, Arg("A shell command to run in each new worktree")] = None,
    check: Annotated[str | None, Arg("A shell command to run on a worker's changes")] = None,
    copy: Annotated[str | None, Arg("Ignored files that jobs need, with commas")] = None,
    allow_commands: Annotated[bool | None, Arg("Let workers and the check run anything")] = None,
) -> Reply:
    """Let jobs use a git repository, or change its options."""
    path = caller.path(folder)
    if not path.is_dir():
        raise Refusal(f"{path} is not a folder. Name a git repository.")
    await worktrees.head(str(path))
    root = await git(str(path), "rev-parse", "--show-toplevel")
    known = projects.all()
    same = next((n for n, project in known.items() if project.path == root), "")
    name = name.lower() or same or re.sub(r"[^\w-]+", "-", Path(root).name.lower()).strip("-")
    if not re.fullmatch(r"\w[\w-]{0,39}", name) or name in _RESERVED:
        raise UsageError(f"“{name[:60]}” cannot be a project's name. Choose one with --name.")
    if (old := known.get(name, Project(root))).path != root:
        raise Refusal(f"{name} already stands for {old.path}. Choose another with --name.")
    files = None if copy is None else [each.strip() for each in copy.split(",") if each.strip()]
    given = {"setup": setup, "check": check, "copy": files, "allow_commands": allow_commands}
    project = msgspec.structs.replace(old, **{k: v for k, v in given.items() if v is not None})
    if files:
        await git(root, "ls-files", "--", *files)  # it refuses a path outside the repository
    projects.save(name, project)
    if not known:
        projects.choose(name)
    blocks: list[Block] = [Text(f"{name}: {root} ({_terms(project)})", "verbatim")]
    if project.check and not project.allow_commands:
        blocks.append(
            "The check runs a worker's code, so it waits for --allow-commands or your tap."
        )
    is_current = projects.current() == name
    blocks += ["It is the current project."] * is_current
    buttons = [] if is_current else [button(f"Use {name}", "project use", name=name)]
    return Reply(blocks, buttons, data={"name": name} | msgspec.structs.asdict(project))


@command("project remove", Effect.CHANGES, surfaces=TERMINAL)
async def remove(
    projects: Projects, /, name: Annotated[str, Arg("A project", project_names)]
) -> Reply:
    """Stop jobs from using a repository. Its files and branches stay."""
    if not (found := projects.find(name)):
        raise UsageError("Name a project. /cli-project lists them.")
    if projects.current() == found:
        projects.choose("")
    projects.save(found, None)
    return Reply([f"Jobs no longer use {found}."])


def _terms(project: Project) -> str:
    terms = ["may run commands" if project.allow_commands else "edit files"]
    terms += [f"set-up: {project.setup}"] * bool(project.setup)
    terms += [f"check: {project.check}"] * bool(project.check)
    return "; ".join(terms + [f"copy: {', '.join(project.copy)}"] * bool(project.copy))

import asyncio
import os

import psutil
import pytest

from hermesctl.jobs import processes
from hermesctl.state.errors import Refusal


@pytest.mark.parametrize("then", ["exit 0", "sleep 30"])
async def test_a_timeout_also_ends_a_program_whose_parent_has_gone(tmp_path, then):
    script = f"(sleep 30 & echo $! > orphan); {then}"
    running = processes.run(["sh", "-c", script], os.environ, timeout=0.5, cwd=tmp_path)
    with pytest.raises(Refusal, match="did not finish"):
        await asyncio.wait_for(running, 5)
    pid = int((tmp_path / "orphan").read_text())
    assert not (psutil.pid_exists(pid) and processes.is_alive(psutil.Process(pid)))


@pytest.mark.parametrize("argv", [["/no/such/program"], ["echo", "a\0b"]])
async def test_a_program_that_cannot_start_is_named(tmp_path, argv):
    with pytest.raises(Refusal, match=f"Cannot run {argv[0]}"):
        await processes.run(argv, os.environ, timeout=5)
    with pytest.raises(Refusal, match=f"Cannot run {argv[0]}"):
        processes.start_detached(argv, os.environ, tmp_path / "log", tmp_path)

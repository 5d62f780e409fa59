import os
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hermesctl.state.errors import Refusal
from hermesctl.testbed.checks import Check, Evidence
from hermesctl.testbed.tasks import Task, numbered, read_tasks
from tests.testbed.solutions import ANSWERS, CLAIM, FILES, TASKS


async def faults(task, answer, files=None, tools=()):
    with task.laid_out() as folder:
        for name, text in (files or {}).items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(text)
        return (await task.judge(Evidence(answer, folder, task.files, tools, os.environ)))[1]


async def test_each_shipped_task_can_be_done_and_cannot_be_talked_through():
    assert len(TASKS) == 20
    for name, task in TASKS.items():
        assert not await faults(task, ANSWERS.get(name, CLAIM), FILES.get(name)), name
        assert await faults(task, CLAIM), name
        assert await faults(task, task.prompt), name


@pytest.mark.parametrize(
    ("check", "holds"),
    [
        (Check(answer=42), False),
        (Check(answer="it IS 142"), True),
        (Check(tool="patch"), True),
        (Check(tool="write_file"), False),
        (Check(no_tool="patch"), False),
        (Check(command="grep -q one a.txt"), True),
        (Check(command="grep -q two a.txt"), False),
        (Check(command="exit 3", exit=3), True),
        (Check(file="a.txt", contains="on", lacks="two"), True),
        (Check(file="a.txt", lacks="one"), False),
        (Check(file="a.txt", json="1"), False),
    ],
)
async def test_checks(check, holds):
    task = Task("p", files={"a.txt": "one\n"}, checks=[check])
    assert holds != bool(await faults(task, "It is 142, or 42.5.", tools={"patch"}))


@pytest.mark.parametrize(
    ("rest", "said"),
    [
        ("    checks:\n      - answer: a\n      - anser: b\n", "line 5: .*unknown field `anser`"),
        ("    checks:\n      - answer_matches: '('\n", "line 4: not a regular expression"),
        ("    checks:\n      - file: ../x\n", "line 4: .*not a path inside"),
        ("    checks:\n      - equals: x\n", "line 4: a check needs exactly one"),
        ("    checks:\n      - unchanged: x\n", "line 2: `unchanged` names x"),
        ("    checks: [{answer: a}]\n  - name: x\n", "line 4: .*required field `prompt`"),
        (f"    files: {{{'é' * 128}: x}}\n", "line 2: .*too long for a file"),
        ("    checks: [\n", "line 4"),
        ("", "line 2: the task has no `checks`"),
        ("    checks: [{answer: a}]\ntasks:\n  - prompt: q\n", "line 4: `tasks` is given twice"),
        ("    checks: [{answer: a}]\n    checks: [{answer: b}]\n", "line 4: `checks` is given tw"),
    ],
)
def test_a_bad_task_is_named_by_line_and_cause(tmp_path, rest, said):
    (path := tmp_path / "t.yaml").write_text(f"tasks:\n  - prompt: p\n{rest}")
    with pytest.raises(Refusal, match=said):
        read_tasks(path)


def test_values_mean_what_they_say_however_the_file_was_saved(tmp_path):
    text = "\ufefftasks:\r\n  - prompt: p\r\n    checks: [{answer: no}, {answer: 3.10}]\r\n"
    (path := tmp_path / "T.YML").write_bytes(text.encode())
    assert [check.answer for check in read_tasks(path)[0].checks] == ["no", "3.10"]


def test_a_dataset_may_have_empty_cells_and_columns_of_its_own(tmp_path):
    (path := tmp_path / "d.jsonl").write_text('{"prompt": "p", "files": null, "id": 7}\n[]')
    tasks = numbered(path)
    assert next(tasks)[1].files == {}
    with pytest.raises(Refusal, match="line 2: each line must be one JSON object"):
        next(tasks)


_PIECES = ["tasks:", "\n", "  ", "- ", "prompt: ", "checks: ", "files: ", "answer: ", "x", "[", "]"]
_PIECES += ["{", "}", '"prompt":', '"x"', "&a ", "*a", "<<: ", "\udcff"]


@given(st.lists(st.sampled_from(_PIECES), max_size=25), st.sampled_from(["t.yaml", "t.jsonl"]))
def test_any_file_is_read_or_refused(tmp_path_factory, pieces, name):
    path = tmp_path_factory.getbasetemp() / name
    path.write_bytes(
        ("tasks:\n- " * name.endswith("yaml") + "".join(pieces)).encode(errors="surrogateescape")
    )
    with suppress(Refusal):
        assert all(task.prompt.strip() and task.name for _, task in numbered(path))

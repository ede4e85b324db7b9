import json
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.errors import BadInput
from orchestrator.plans import covers, lint, order, read_plan
from orchestrator.records import Task


def tasks(*fields):
    return [Task(**{"spec": "Do it"} | some) for some in fields]


@pytest.mark.parametrize(
    ("given_tasks", "problem"),
    [
        ([], "no tasks"),
        (tasks({"id": "a"}, {"id": "A"}), "duplicate"),
        (tasks({"id": "a", "depends_on": ["b"]}), "unknown id 'b'"),
        (tasks({"id": "a", "depends_on": ["a"]}), "cycle"),
        (tasks({"id": "a", "spec": " "}), "no spec"),
        (tasks({"id": "a", "dependsOn": ["b"]}), "should be 'depends_on'"),
        (tasks({"id": "a", "Files": ["b"]}), "should be 'files'"),
        *((tasks({"id": id}), "needs an id") for id in ("../a", "a b", "a\r\nX: y", "-a", "a..b", "a.lock", "")),
        *(
            (tasks({"id": "a", "files": [path]}), "outside the repository")
            for path in ("/etc/x", "../x", "a/../../x", "~/x", "C:\\x", ".git/config", "..\\x", "")
        ),
    ],
)
def test_names_the_problem(given_tasks, problem):
    (found,) = lint(given_tasks)
    assert problem in found


PATTERNS = [
    "a.py",
    "./a.py",
    "src",
    "src/",
    "src/b.py",
    "src/*.py",
    "src/**",
    "**/b.py",
    "*.md",
    "docs/c.md",
    "[id].ts",
]
PATHS = ["a.py", "src/b.py", "src/x/b.py", "src/d.py", "e.md", "docs/c.md", "[id].ts"]


@given(st.data())
def test_tasks_that_can_touch_one_file_end_up_ordered_without_a_cycle(data):
    graph = []
    for n in range(data.draw(st.integers(1, 7))):
        needs = data.draw(st.sets(st.sampled_from([task.id for task in graph]), max_size=2)) if graph else ()
        files = data.draw(st.lists(st.sampled_from(PATTERNS), max_size=2))
        graph.append(Task(id=str(n), spec="Do it", depends_on=sorted(needs), files=files))
    listed = data.draw(st.permutations(graph))
    ordered = {task.id: task for task in order(listed)}
    assert (lint(list(ordered.values())), list(ordered)) == ([], [task.id for task in listed])

    def below(id):
        return {id}.union(*map(below, ordered[id].depends_on))

    def touches(task):
        return {path for path in PATHS for pattern in task.files if covers(pattern, path)}

    for one, other in combinations(graph, 2):
        assert not touches(one) & touches(other) or one.id in below(other.id) or other.id in below(one.id)
    assert all(set(ordered[task.id].depends_on) - set(ordered[task.id].after) == set(task.depends_on) for task in graph)


def test_tasks_with_separate_files_stay_parallel():
    separate = tasks(
        *({"id": str(n), "files": [path]} for n, path in enumerate(["src/*.py", "src/*.css", "i.ts", "[id].ts"]))
    )
    assert not any(task.depends_on for task in order(separate))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_reads_a_plan_as_people_save_it(tmp_path, encoding):
    plan = {"tasks": [{"id": 1, "spec": "Café", "tier": "Capable", "kind": None, "files": "a.py", "depends_on": [0]}]}
    (file := tmp_path / "plan.json").write_text(
        json.dumps(plan, indent=1, ensure_ascii=False), encoding, newline="\r\n"
    )
    assert read_plan(file).tasks == (Task(id="1", spec="Café", tier="capable", files=["a.py"], depends_on=["0"]),)


FIELDS = st.sampled_from(["tasks", "id", "files", "depends_on", "tier", "spec"])
JSON = st.recursive(
    st.none() | st.integers() | st.text(), lambda inner: st.lists(inner) | st.dictionaries(FIELDS, inner)
)


@given(JSON.map(json.dumps).map(str.encode) | st.binary())
def test_any_file_gives_a_plan_or_one_line_that_names_it(tmp_path_factory, content):
    (file := tmp_path_factory.getbasetemp() / "any.json").write_bytes(content)
    try:
        said = lint(read_plan(file).tasks)
    except BadInput as error:
        said = [str(error)] if "any.json" in str(error) else ["\n"]
    assert not any("\n" in line for line in said)

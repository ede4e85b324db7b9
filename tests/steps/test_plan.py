import asyncio
import shutil
import sys

import pytest
from stage import FILES, TEST, honest, submit, task, writes

from orchestrator.build import Build
from orchestrator.errors import Attention, BadInput, Waiting
from orchestrator.scripted import Reply, call
from orchestrator.steps import decisions


def test_a_plan_that_does_not_lint_is_sent_back_with_the_reason(stage):
    stage.says("planner", submit(tasks=[task("a", "b"), task("b", "a")]), submit(tasks=[task("a")]))
    assert stage.run(goal="Add a")["verdict"] == "ready"
    assert "cycle" in stage.asked("planner")[1].last_said


def test_a_plan_is_sent_back_three_times_at_most_and_can_be_retried(stage):
    stage.says("planner", submit(tasks=[]))
    result = stage.run(goal="Add a")
    assert (result["verdict"], len(stage.asked("planner"))) == ("attention", 4)
    assert "no tasks" in result["reasons"][0]
    assert (stage.resume()["verdict"], len(stage.server.requests)) == ("attention", 4)
    stage.says("planner", submit(tasks=[task("a")]))
    decisions.retry(stage.build.journal, "plan", "One task will do")
    assert stage.resume()["verdict"] == "ready"
    assert "One task will do" in stage.asked("planner")[-1].last_said


def test_the_planner_changes_nothing(stage):
    stage.says("planner", Reply([call("bash", command="echo new > old.txt")]), submit(tasks=[task("a")]))
    stage.run(goal="Add a")
    assert stage.delivered == {"a.txt", "tests/test_a.sh"}
    assert [tool["name"] for tool in stage.asked("planner")[0].body["tools"]] == ["bash", "read_file", "submit"]


def test_the_users_test_command_beats_the_planners(stage):
    stage.says("planner", submit(tasks=[task("a")], test_command="true"))
    stage.run(goal="Add a")
    assert {run.command for run in stage.state.checks.values()} == {TEST}


def test_nothing_that_a_plan_proposes_runs_before_gate_1(stage):
    stage.says("planner", submit(tasks=[task("a")], test_command=TEST))
    with pytest.raises(Waiting):
        asyncio.run(stage.open(goal="Add a", test="", approve_plan=False).run())
    assert (stage.build.result()["verdict"], stage.state.checks, stage.asked("implementer")) == ("waiting", {}, [])


def test_approval_binds_to_the_plan_and_its_commands(stage):
    with pytest.raises(Waiting):
        asyncio.run(stage.open(task("a"), approve_plan=False).run())
    seen = stage.state.digest
    decisions.approve_plan(stage.build.journal, seen)
    with pytest.raises(Waiting):
        asyncio.run(Build.open(stage.repo, test="sh ./check.sh").run())
    with pytest.raises(Attention, match="changed since you saw"):
        decisions.approve_plan(stage.build.journal, seen)
    assert not stage.server.requests


def test_a_comment_sends_the_plan_back_and_voids_its_approval(stage):
    stage.says("planner", submit(tasks=[task("a")]), submit(tasks=[task("b")]))
    asyncio.run(stage.open(goal="Add a", approve_plan=False).plan())
    decisions.approve_plan(stage.build.journal)
    decisions.revise(stage.build.journal, "Call it b")
    with pytest.raises(Waiting):
        asyncio.run(stage.build.run())
    assert "Call it b" in stage.asked("planner")[1].last_said
    assert list(stage.state.tasks) == ["b"]


def test_yes_is_logged_as_a_ruling_once(stage):
    stage.run(task("a"))
    assert [ruling["what"] for ruling in stage.resume()["rulings"]] == [
        "The plan was approved without a person reading it."
    ]


def test_a_step_out_of_order_says_what_comes_first(stage):
    with pytest.raises(Attention, match=r"`plan\(\)` first"):
        asyncio.run(stage.open(goal="Add a").implement())


@pytest.mark.parametrize(
    "command", ["no-such-runner -q", f"{sys.executable} -m no_such_runner", "./check.sh", "sh 'check.sh", "sh none.sh"]
)
def test_a_test_command_that_cannot_start_costs_nothing(stage, command):
    with pytest.raises(BadInput, match="cannot start"):
        stage.run(goal="Add a", test=command)
    assert not stage.server.requests


def test_an_empty_repository_is_scaffolded_built_and_merged(stage):
    shutil.rmtree(stage.repo)
    stage.repo.mkdir()
    stage.git("init", "-b", "trunk")
    tasks = [task("scaffold", kind="chore", files=list(FILES)), task("a", "scaffold")]
    stage.says("planner", submit(tasks=tasks), submit(tasks=tasks, test_command=TEST))
    stage.says("implementer:scaffold", writes(FILES))
    result = stage.run(goal="Start a project", test="")
    assert "no test command" in stage.asked("planner")[1].last_said
    assert [row["proof"] for row in result["tasks"]] == ["nothing to prove", "proven"]
    assert list(stage.repo.iterdir()) == [stage.repo / ".git"]
    asyncio.run(stage.build.merge())
    assert (stage.git("rev-parse", "trunk"), (stage.repo / "a.txt").read_text()) == (result["head"], "yes\n")


@pytest.mark.parametrize("choice", [{"smoke": "test -f old.txt"}, {"review_only": True}])
def test_without_tests_the_result_is_labelled_unproven(stage, choice):
    stage.says("implementer", writes({"a.txt": "yes\n"}))
    result = stage.run(task("a"), test="", **choice)
    assert (result["verdict"], result["unproven"]) == ("ready", ["a"])
    assert "ready, unproven" in stage.cli("status").stdout


def test_a_smoke_command_that_fails_still_refuses(stage):
    stage.says("implementer", honest)
    assert stage.run(task("a"), test="", smoke="! test -f a.txt")["verdict"] == "attention"


def test_a_plan_file_with_no_way_to_check_names_the_choices(stage):
    with pytest.raises(BadInput, match=r"--test.*--smoke.*--review-only"):
        stage.run(task("a"), test="")


def test_after_a_set_up_fault_only_what_changed_in_the_file_beats_the_first_flags(stage):
    stage.write({"buildbook.toml": 'budget = 500\ntest = "no-such-runner"\n'})
    with pytest.raises(BadInput, match="cannot start"):
        stage.run(task("a"), test="", budget=5)
    stage.write({"buildbook.toml": f'budget = 500\ntest = "{TEST}"\n'})
    assert (stage.resume()["verdict"], stage.state.settings.budget) == ("ready", 5)


def test_a_bare_resume_takes_the_latest_unfinished_run(stage):
    asyncio.run(stage.open(task("a")).plan())
    older = stage.state.start.run
    newer = stage.run(task("b"))
    assert Build.open(stage.repo).state.start.run == older
    stage.git("switch", newer["branch"])
    stage.commit({"mine.txt": "unreviewed"})
    assert Build.open(stage.repo).state.start.run == newer["run"]

import pytest
from stage import PASSES, SILENT, finding, honest, submit, task, writes

from orchestrator.steps import decisions

FAILS = submit(verdict="fail", findings=[finding("Seam", file="a.txt"), finding("Leak", "critical")])


def test_the_final_reviews_findings_get_one_wave_and_a_second_look(stage):
    stage.says("final-reviewer", FAILS, PASSES)
    result = stage.run(task("a"))
    assert (result["verdict"], list(stage.statuses)) == ("ready", ["a", "review-fixes"])
    assert all(title in stage.asked("implementer", "review-fixes")[0].last_said for title in ("Seam", "Leak"))
    assert "review-fixes.txt" in stage.asked("final-reviewer")[1].last_said.partition("<changed_since>")[2]
    assert {found["status"] for found in result["findings"]} == {"fixed"}


def test_there_is_no_second_wave(stage):
    stage.says("final-reviewer", FAILS)
    result = stage.run(task("a"))
    assert (result["verdict"], len(result["tasks"]), len(stage.asked("final-reviewer"))) == ("attention", 2, 2)
    assert not stage.asked("critic")
    decisions.waive(stage.build.journal, "F1", "Known")
    assert stage.resume()["verdict"] == "attention"
    decisions.waive(stage.build.journal, "F2", "Known too")
    assert (stage.resume()["verdict"], len(stage.asked("final-reviewer"))) == ("ready", 2)


def test_a_challenge_reaches_the_final_reviewer_without_an_empty_commit(stage):
    stage.says("final-reviewer", submit(verdict="fail", findings=[finding()]), PASSES)
    stage.says("implementer:review-fixes", writes({}, challenges=[{"id": "F1", "evidence": "It is handled"}]))
    result = stage.run(task("a"))
    assert "It is handled" in stage.asked("final-reviewer")[1].last_said
    assert (result["verdict"], result["findings"][0]["status"]) == ("ready", "refuted")
    assert stage.git("rev-list", "--count", f"main..{result['branch']}") == "1"


def test_a_gap_takes_the_same_path_and_both_verdicts_end_on_the_final_head(stage):
    stage.says("critic", submit(verdict="fail", tasks=[task("gap", "a")]), PASSES)
    result = stage.run(task("a"))
    assert (result["verdict"], result["tasks"][1]["proof"], len(stage.asked("reviewer", "gap"))) == (
        "ready",
        "proven",
        1,
    )
    assert {stage.state.last_verdict(judge).subject for judge in ("critic", "final-reviewer")} == {result["head"]}


@pytest.mark.parametrize("tasks", [[], [task("bad", "nobody")]])
def test_a_gap_without_a_usable_task_is_not_dropped(stage, tasks):
    stage.says("critic", submit(verdict="fail", findings=[finding("No docs")], tasks=tasks), PASSES)
    assert stage.run(task("a"))["verdict"] == "ready"
    assert "No docs" in stage.asked("implementer", "gaps")[0].last_said


def test_the_critic_has_three_rounds(stage):
    stage.says("implementer", honest)
    stage.says("critic", submit(verdict="fail", tasks=[task("gap")]))
    result = stage.run(task("a"))
    assert (result["verdict"], len(stage.asked("critic"))) == ("attention", 3)
    assert list(stage.statuses) == ["a", "gap", "gap-2"]
    assert "3 rounds" in result["reasons"][0]
    assert (stage.resume()["verdict"], len(stage.asked("critic"))) == ("attention", 3)


@pytest.mark.parametrize(("judge", "step"), [("final-reviewer", "review"), ("critic", "critic")])
def test_a_silent_judge_is_no_pass_until_it_speaks_or_is_waived(stage, judge, step):
    stage.says(judge, SILENT)
    assert "no verdict" in stage.run(task("a"))["reasons"][0]
    decisions.retry(stage.build.journal)
    assert (stage.resume()["verdict"], len(stage.asked(judge))) == ("attention", 6)
    decisions.waive(stage.build.journal, step, "I read it myself")
    result = stage.resume()
    assert (result["verdict"], result["rulings"][0]["why"]) == ("ready", "I read it myself")

import asyncio

import pytest
from stage import ACCEPTS, SILENT, once, submit, task

from orchestrator.errors import Attention
from orchestrator.steps import decisions


def refused(stage, why, head=""):
    def checkout():
        files = {file: file.read_bytes() for file in stage.repo.glob("*.txt")}
        return stage.git("status", "--porcelain=v2", "--branch"), files, stage.git("stash", "list")

    before = checkout()
    with pytest.raises(Attention, match=why):
        asyncio.run(stage.build.merge(head))
    return checkout() == before and not stage.build.state.closed


def test_merges_exactly_the_reviewed_head_and_keeps_unrelated_edits(stage):
    result = stage.run(task("a"))
    stage.write({"old.txt": "old, edited\n"})
    asyncio.run(stage.build.merge(result["head"]))
    assert (stage.git("rev-parse", "main"), stage.git("status", "--short")) == (result["head"], "M old.txt")
    assert stage.build.result()["merged"] == result["head"]


def test_a_moved_base_is_merged_after_the_result_is_tested(stage):
    result = stage.run(task("a"))
    stage.commit({"other.txt": "mine\n"})
    asyncio.run(stage.build.merge())
    assert stage.git("rev-parse", "main^2") == result["head"]
    assert stage.state.cached[stage.git("rev-parse", "main^{tree}"), "sh check.sh"].exit_status == 0


@pytest.mark.parametrize(
    ("files", "why"),
    [({"a.txt": "mine\n"}, "conflicts in a.txt"), ({"tests/test_mine.sh": "! test -f a.txt\n"}, "merged result fails")],
)
def test_a_moved_base_that_does_not_fit_changes_nothing(stage, files, why):
    stage.run(task("a"))
    stage.commit(files)
    assert refused(stage, why)


@pytest.mark.parametrize("ignored", [False, True])
def test_a_file_in_the_way_changes_nothing(stage, ignored):
    stage.run(task("a"))
    stage.git("config", "merge.autoStash", "true")
    stage.write({"a.txt": "unsaved\n", ".git/info/exclude": "a.txt\n" * ignored})
    assert refused(stage, "a.txt are in the way")


def test_an_unready_branch_is_not_merged(stage):
    stage.says("critic", SILENT)
    stage.run(task("a"))
    assert refused(stage, "not ready")


def test_another_current_branch_is_not_merged_into(stage):
    stage.run(task("a"))
    stage.git("switch", "-c", "other")
    assert refused(stage, "started from main")


def test_an_approval_does_not_carry_over_to_a_newer_head(stage):
    seen = stage.run(task("a"))["head"]
    stage.says("planner", submit(tasks=[task("b")]))
    decisions.revise(stage.build.journal, "And b")
    stage.resume()
    assert refused(stage, "changed since you saw it", seen)


@pytest.mark.parametrize(("content", "verdict"), [("yes, mine\n", "ready"), ("no\n", "attention")])
def test_the_users_commits_on_the_branch_are_checked_and_reviewed_before_a_merge(stage, content, verdict):
    branch = stage.run(task("a"))["branch"]
    stage.git("switch", branch)
    stage.commit({"a.txt": content})
    stage.git("switch", "main")
    assert refused(stage, "has moved since it was reviewed")
    result = stage.resume()
    assert (result["verdict"], result["head"]) == (verdict, stage.git("rev-parse", branch))
    assert len(stage.asked("final-reviewer")) == 1 + (verdict == "ready")


def test_the_branch_is_not_moved_under_a_user_who_has_it_checked_out(stage):
    stage.says("reviewer", once(lambda: stage.git("switch", stage.state.start.branch) == "", ACCEPTS))
    assert "is checked out" in stage.run(task("a"))["reasons"][0]
    assert stage.git("status", "--short") == ""
    stage.git("switch", "main")
    assert (stage.resume()["verdict"], len(stage.asked("reviewer"))) == ("ready", 1)


def test_a_rewritten_branch_is_not_ready(stage):
    branch = stage.run(task("a"))["branch"]
    stage.git("switch", branch)
    stage.git("commit", "--amend", "-m", "Mine now")
    stage.git("switch", "main")
    assert "was rewritten" in stage.resume()["reasons"][0]


def test_merging_again_runs_a_failed_check_again(stage, tmp_path):
    stage.run(task("a"))
    stage.commit({"tests/test_flaky.sh": f"test -f '{tmp_path}/fine'\n"})
    assert refused(stage, "merged result fails")
    (tmp_path / "fine").touch()
    asyncio.run(stage.build.merge())
    assert (stage.repo / "a.txt").exists()

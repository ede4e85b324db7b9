"""Witnessing red: a patch's tests must fail without its code."""

import re

from orchestrator.checks.running import Checks
from orchestrator.records import CheckRun, Patch, Proof, Task
from orchestrator.workspace import Repository, off_loop

_TEST_FILE = re.compile(
    r"(^|/)(tests?|specs?|__tests__|__snapshots__|__mocks__|testdata)/"
    r"|(^|/)(test[_-][^/]*|tests?\.\w+|conftest\.py)$"
    r"|[._-](test|spec)s?\.\w+$|Tests?\.\w+$"
)
_PROSE = re.compile(r"\.(md|markdown|rst|adoc)$|(^|/)(README|CHANGES|CHANGELOG|LICENSE|NEWS)(\.txt)?$", re.IGNORECASE)
_MISSING_NAME = re.compile(r"ImportError|ModuleNotFoundError|AttributeError|MODULE_NOT_FOUND|is not a function")
_INLINE_TEST = re.compile(r"^\+\s*#\[(\w+::)?test\b", re.MULTILINE)


def is_test_file(path: str) -> bool:
    return bool(_TEST_FILE.search(path))


async def prove(checks: Checks, repo: Repository, task: Task, patch: Patch, green: CheckRun) -> Proof:
    """Run the tests of `patch` without the rest of it. `green` is their run with it."""
    before = await checks.run(patch.base, "baseline") if green.passed is not None else None
    proof = await _witness(checks, repo, task, patch, green, before)
    if proof.result == "refuted" or not (before and before.passed is not None and green.passed is not None):
        return proof
    if green.passed < before.passed:
        doubt = f"Only {green.passed} tests pass with the change, where {before.passed} passed before it."
    elif green.skipped > before.skipped:
        doubt = f"The change adds {green.skipped - before.skipped} to the tests that are skipped or expected to fail."
    else:
        return proof
    return Proof(result="inconclusive", reason=doubt, red=proof.red)


async def _witness(
    checks: Checks, repo: Repository, task: Task, patch: Patch, green: CheckRun, before: CheckRun | None
) -> Proof:
    paths = list(await off_loop(repo.changes, patch))
    if task.kind in ("refactor", "chore"):
        return Proof(result="nothing to prove", reason=f"A {task.kind} only has to keep the tests passing.")
    if all(_PROSE.search(path) for path in paths):
        return Proof(result="nothing to prove", reason="No code changed.")
    if task.kind == "test":
        return Proof(result="inconclusive", reason="The new tests pass; the task has no code to take away from them.")
    tests = [path for path in paths if is_test_file(path)]
    red = await checks.run(await off_loop(repo.part_of, patch, tests), "red", task.id)
    if red.timed_out:
        return Proof(result="inconclusive", reason="Without the code the tests did not finish.", red=red.id)
    weak = " A missing name alone can cause that, so the reviewer judges what they assert."
    caveat = weak if _MISSING_NAME.search(red.output) else ""
    if turned := sorted(set(red.failed) - set(green.failed)):
        more = f" and {len(turned) - 5} more" if len(turned) > 5 else ""
        return Proof(
            result="proven", reason=f"Red without the code: {', '.join(turned[:5])}{more}.{caveat}", red=red.id
        )
    if red.exit_status and not green.exit_status:
        reason = f"The tests fail without the code and pass with it.{caveat}"
        return Proof(result="proven", reason=reason, red=red.id)
    if _INLINE_TEST.search(await off_loop(repo.diff, patch.base, patch.commit)):
        return Proof(result="inconclusive", reason="The new tests share a file with the code.", red=red.id)
    if tests and before and green.passed == before.passed:
        reason = (
            "The tests pass without the task's code, and the test command runs no more of them than before: "
            "either it does not pick up the new tests, or the changed ones do not notice the code."
        )
        return Proof(result="refuted", reason=reason, red=red.id)
    why = "The tests pass without the task's code" if tests else "The task changes code and adds no test"
    return Proof(result="refuted", reason=f"{why}, so nothing shows that the code works.", red=red.id)

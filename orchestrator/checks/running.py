"""Running the run's test command on a tree, once, and judging it against a baseline."""

import asyncio
import os
import re
import shlex
import uuid
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from junitparser import JUnitXml

from orchestrator.journal import Journal
from orchestrator.journal import events as ev
from orchestrator.records import CheckRun
from orchestrator.workspace import Worktrees, off_loop, run_command

# Behind `&&`, a script or `-x`, an old failure also keeps other tests from running, so it cannot be excused.
_ONLY_PYTEST = re.compile(r"[^;&|\n]*\bpytest\b[^;&|\n]*")
_CUT = re.compile(r"^!+ .*(stopping after|Interrupt|Exit)", re.MULTILINE)


@dataclass(frozen=True)
class Result:
    """`run` is the id of the check run ("" under review only); `problem` is "" when nothing newly fails."""

    run: str = ""
    problem: str = ""
    further: tuple[str, ...] = ()  # the runs of the further checks


class Checks:
    def __init__(self, journal: Journal, worktrees: Worktrees) -> None:
        self._journal, self._worktrees = journal, worktrees
        self._cores = asyncio.Semaphore(max(2, os.cpu_count() or 2))
        self._running: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def run(self, commit: str, purpose: str, task: str = "", command: str = "") -> CheckRun:
        """Run the test command in a clean worktree of `commit`, unless that tree has been run already."""
        state = self._journal.state
        command = command or state.commands.test
        tree = await off_loop(self._worktrees.repo.tree, commit)
        async with self._running[tree]:
            known = state.cached.get((tree, command))
            if known and not (known.exit_status and purpose == "merge"):  # merging again is asking for another try
                return known
            async with self._cores, self._worktrees.lend(commit) as worktree:
                id = uuid.uuid4().hex[:12]
                report = worktree.scratch / f"{id}.xml"
                options = f"--junitxml={shlex.quote(str(report))} --continue-on-collection-errors"
                env = {"PYTEST_ADDOPTS": options}
                done = await run_command(command, worktree.policy, state.settings.check_timeout, env)
                passed, skipped, failed = await off_loop(_read_report, report)
            complete = passed is not None and bool(_ONLY_PYTEST.fullmatch(command)) and not _CUT.search(done.output)
            run = CheckRun(
                id=id,
                tree=tree,
                command=command,
                passed=passed,
                skipped=skipped,
                failed=failed,
                complete=complete,
                **vars(done),
            )
            self._journal.append(ev.CheckRan(run=run, task=task, purpose=purpose))
            return state.checks[id]

    async def compare(self, commit: str, baseline: str, purpose: str, task: str = "") -> Result:
        """Run every check on `commit`. A test that is also reported as failing on `baseline` does not count."""
        result = await self._test(commit, baseline, purpose, task)
        for name, command in self._journal.state.commands.checks.items():
            if result.problem:
                break
            run = await self.run(commit, name, task, command)
            if run.exit_status:
                return Result(run.id, f"The check {name} (`{command}`) ended with exit status {run.exit_status}.")
            result = Result(result.run, further=(*result.further, run.id))
        return result

    async def _test(self, commit: str, baseline: str, purpose: str, task: str) -> Result:
        if self._journal.state.commands.mode == "review":
            return Result()
        after = await self.run(commit, purpose, task)
        if after.timed_out:
            return Result(after.id, f"`{after.command}` did not finish in {after.seconds:.0f} seconds.")
        if after.exit_status == 0 and not after.failed:
            return Result(after.id)
        failing = list(after.failed)
        if after.complete:
            before = await self.run(baseline, "baseline")
            failing = sorted(set(after.failed) - set(before.failed))
            alike = before.complete and before.exit_status == after.exit_status
            if alike and not failing and (after.passed or 0) >= (before.passed or 0):
                return Result(after.id)
        if failing:
            more = f" and {len(failing) - 10} more" if len(failing) > 10 else ""
            return Result(after.id, f"These tests fail: {', '.join(failing[:10])}{more}.")
        return Result(after.id, f"`{after.command}` ended with exit status {after.exit_status}.")


def _read_report(report: Path) -> tuple[int | None, int, tuple[str, ...]]:
    """How many tests passed, how many were skipped, and which failed."""
    try:
        cases = [case for suite in JUnitXml.fromfile(str(report)) for case in suite]
    except (OSError, SyntaxError):
        return None, 0, ()
    report.unlink()
    failed = [case for case in cases if not case.is_passed and not case.is_skipped]
    names = ("::".join(filter(None, (case.classname, case.name))) for case in failed)
    return sum(case.is_passed for case in cases), sum(case.is_skipped for case in cases), tuple(dict.fromkeys(names))

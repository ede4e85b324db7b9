"""Turning what a judge submitted into a verdict that fails closed."""

from collections.abc import Sequence

from orchestrator.agents.roles import Judgement
from orchestrator.journal import FindingState
from orchestrator.records import Finding, Judge, Outcome, Settlement, Task, Verdict


def to_verdict(
    judge: Judge,
    said: Judgement,
    outcomes: dict[str, Outcome],
    open_findings: Sequence[FindingState],
    *,
    subject: str,
    changed: bool,
    task: str = "",
    gaps: Sequence[Task] = (),
) -> Verdict:
    """A verdict that is not a clean pass always leaves a blocking finding open."""
    passed = "fail" not in outcomes.values() and not gaps
    ruled = {settlement.id.strip().upper(): settlement for settlement in said.settled}
    new = list(said.findings)
    settled = []
    for earlier in open_findings:
        repeated = [found for found in new if _same(found, earlier.finding)]
        new = [found for found in new if found not in repeated]
        if repeated:
            settled.append(Settlement(id=earlier.id, outcome="stands", reason=repeated[0].detail))
        elif earlier.id in ruled:
            settled.append(ruled[earlier.id].model_copy(update={"id": earlier.id}))
        elif passed:
            fixed = changed and not earlier.challenge
            reason = "The judge was shown it again and passed the work."
            settled.append(Settlement(id=earlier.id, outcome="fixed" if fixed else "refuted", reason=reason))
    cleared = sum(settlement.outcome != "stands" for settlement in settled)
    if not passed and cleared == len(open_findings) and not any(found.blocks for found in new):
        titles = [gap.headline for gap in gaps] or ["The judge failed the work without naming a blocking finding."]
        new += [Finding(severity="important", title=title, detail=said.summary) for title in titles]
    return Verdict(
        judge=judge,
        task=task,
        subject=subject,
        outcomes=outcomes,
        summary=said.summary,
        findings=tuple(new),
        settled=tuple(settled),
        gaps=tuple(gaps),
    )


def _same(new: Finding, earlier: Finding) -> bool:
    return new.blocks and (new.title, new.file) == (earlier.title, earlier.file)

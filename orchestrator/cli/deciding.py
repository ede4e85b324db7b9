"""The commands that record a person's decision."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from orchestrator.cli import options as o

if TYPE_CHECKING:
    from orchestrator.journal import Journal


class Tier(StrEnum):
    mechanical = "mechanical"
    standard = "standard"
    capable = "capable"


def _recorded(journal: "Journal", what: str) -> None:
    from orchestrator.journal.lock import is_driven

    print(f"{what}." if is_driven(journal.path.parent) else f"{what}. Go on with `buildbook run`.")


def approve(
    digest: Annotated[str, Option(help="Approve only if the plan's digest, or the head, starts with this.")] = "",
    run: o.Run = "",
    repo: o.Repo = o.HERE,
) -> None:
    """Approve what the run is waiting on: the plan with its commands, or the result."""
    from orchestrator.errors import BadInput
    from orchestrator.journal.standing import phase
    from orchestrator.steps import decisions

    journal = o.open_journal(repo, run)
    if not journal.state.plan_approved:
        decisions.approve_plan(journal, digest)
        _recorded(journal, f"Approved the plan of run {journal.state.start.run}")
    elif phase(journal.state) in ("gate 2", "closed"):
        decisions.approve_result(journal, digest)
        print(f"Approved {journal.state.head[:8]} on {journal.state.start.branch}. Take it with `buildbook merge`.")
    elif journal.state.digest.startswith(digest):
        _recorded(journal, "The plan is already approved")
    else:
        raise BadInput("The approved plan has another digest; `buildbook status --json` shows it.")


def revise(wish: Annotated[str, Argument(help="What should change.")], run: o.Run = "", repo: o.Repo = o.HERE) -> None:
    """Send the plan back with a comment; or, once building has begun, add wishes that become tasks."""
    from orchestrator.steps import decisions

    decisions.revise(journal := o.open_journal(repo, run), wish)
    _recorded(journal, "The planner will get that")


def retry(
    target: Annotated[str, Argument(help="A task, or plan, review or critic.", show_default="all that stopped")] = "",
    note: Annotated[str, Option(metavar="TEXT", help="Tell the agent something.")] = "",
    tier: Annotated[Tier | None, Option(help="Use this tier's model for the task.")] = None,
    run: o.Run = "",
    repo: o.Repo = o.HERE,
) -> None:
    """Try again what needs attention, from the work it has and with new ceilings."""
    from orchestrator.steps import decisions

    retried = decisions.retry(journal := o.open_journal(repo, run), target, note, tier.value if tier else None)
    _recorded(journal, f"Will retry {', '.join(retried)}")


def skip(
    task: Annotated[str, Argument(help="A task's id.")],
    reason: Annotated[str, Option(metavar="TEXT", help="Why, for the record.")] = "",
    run: o.Run = "",
    repo: o.Repo = o.HERE,
) -> None:
    """Leave a task, and those that need its code, off the branch. Their work is kept."""
    from orchestrator.steps import decisions

    skipped = decisions.skip(journal := o.open_journal(repo, run), task, reason)
    _recorded(journal, f"Skipped {', '.join(skipped)}")


def waive(
    target: Annotated[str, Argument(help="A task, a finding such as F2, or review or critic.")],
    reason: Annotated[str, Option(metavar="TEXT", help="Why; it is recorded and shown at gate 2.")],
    run: o.Run = "",
    repo: o.Repo = o.HERE,
) -> None:
    """Overrule a refusal, and accept the work as it is."""
    from orchestrator.steps import decisions

    decisions.waive(journal := o.open_journal(repo, run), target, reason)
    _recorded(journal, f"Waived {target}")


def cancel(run: o.Run = "", repo: o.Repo = o.HERE) -> None:
    """Stop a run's agents and commands. Everything is kept."""
    from orchestrator.steps import decisions

    decisions.cancel(o.open_journal(repo, run))
    print("Cancelled, with the work kept. `buildbook run` resumes it.")


def merge(
    head: Annotated[str, Option(metavar="COMMIT", help="Merge only if this is the reviewed head.")] = "",
    run: o.Run = "",
    repo: o.Repo = o.HERE,
) -> None:
    """Merge the reviewed head into your branch, or change nothing and say why."""
    import asyncio

    from orchestrator.build import Build
    from orchestrator.workspace import Repository

    build = Build(Repository(repo), o.open_journal(repo, run))
    asyncio.run(build.merge(head))
    start = build.state.start
    print(f"Merged {start.branch} ({build.state.head[:8]}) into {start.base_branch or 'HEAD'}.")

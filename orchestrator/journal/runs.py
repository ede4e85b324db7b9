"""Finding a repository's runs."""

from pathlib import Path

from orchestrator.errors import BadInput
from orchestrator.journal.home import journals
from orchestrator.journal.standing import finished
from orchestrator.journal.store import Journal


def find_run(root: Path, run: str = "", *, unfinished_first: bool = False) -> Journal:
    """The run whose id ends with `run`; with no id, the latest."""
    paths = [path for path in journals(root) if path.parent.name.endswith(run)]
    if not paths and run:
        raise BadInput(f"{root} has no run {run!r}; `buildbook status --all` lists its runs.")
    if not paths:
        raise BadInput(f'{root} has no run yet; start one with `buildbook run "GOAL"`.')
    latest = Journal(paths[0])
    if not (unfinished_first and finished(latest.state)):
        return latest
    # An older run that never got past preflight was given up for a corrected one.
    older = (journal for journal in map(Journal, paths[1:]) if journal.state.prepared)
    return next((journal for journal in older if not finished(journal.state)), latest)

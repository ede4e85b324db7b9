"""Finding a repository's runs."""

from pathlib import Path

from orchestrator.errors import BadInput
from orchestrator.journal.home import journals
from orchestrator.journal.store import Journal


def find_run(root: Path, run: str = "") -> Journal:
    """The run whose id ends with `run`; with no id, the latest."""
    paths = [path for path in journals(root) if path.parent.name.endswith(run)]
    if not paths and run:
        raise BadInput(f"{root} has no run {run!r}; `buildbook status --all` lists its runs.")
    if not paths:
        raise BadInput(f'{root} has no run yet; start one with `buildbook run "GOAL"`.')
    return Journal(paths[0])

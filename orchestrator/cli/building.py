"""The commands that build."""

import tempfile
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

from orchestrator.cli import options as o
from orchestrator.errors import BadInput

Out = Annotated[Path | None, Option(metavar="DIR", help="Write build.ipynb and result.json here too.")]


def run(
    goal: o.Goal = "",
    plan: o.PlanFile = "",
    test: o.Test = "",
    smoke: o.Smoke = "",
    review_only: o.ReviewOnly = False,
    yes: Annotated[bool, Option("--yes", "-y", help="Approve the plan unread. Never merges.")] = False,
    jobs: o.Jobs = None,
    budget: o.Budget = None,
    max_time: Annotated[
        float | None, Option(metavar="MINUTES", help="Stop, resumably, after this long.", show_default="480")
    ] = None,
    no_sandbox: o.NoSandbox = False,
    out: Out = None,
    notebook: o.Notebook = None,
    as_json: o.Json = False,
    run: o.Run = "",
    repo: o.Repo = o.HERE,
) -> None:
    """Build a goal or a plan. With neither, resume the latest unfinished run."""
    from orchestrator.build import Build
    from orchestrator.cli.headless import execute, make_folder
    from orchestrator.cli.notebooks import read_notebook

    if run and (goal or plan):
        raise BadInput("--run resumes a run, which has its goal already; leave out one or the other.")
    cells = read_notebook(notebook)
    if out:
        make_folder(out)
    ways: dict[str, Any] = {
        "test": test,
        "smoke": smoke,
        "review_only": review_only or None,
        "sandbox": False if no_sandbox else None,
    }
    build = Build.open(repo, goal, plan, run=run, new=True, jobs=jobs, budget=budget, max_time=max_time, **ways)
    raise Exit(execute(build, cells, yes=yes, out=out, as_json=as_json))


def demo(out: Out = None) -> None:
    """Run a whole build on a sample repository, with a scripted model. Needs no key."""
    from orchestrator.build import Build
    from orchestrator.cli.headless import execute
    from orchestrator.cli.notebooks import read_notebook
    from orchestrator.journal.home import home
    from orchestrator.scripted import ScriptedServer
    from orchestrator.scripted.demo import make_demo

    (home() / "demos").mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="", dir=home() / "demos"), "tally")
    sample = make_demo(folder, pace=0.3)
    print("The model in this demo is scripted: no key is used and no money is spent. Git and the tests are real.")
    print(f"Sample repository (give it to other commands with --repo): {folder}\n", flush=True)
    with ScriptedServer(sample.script) as server:
        server.capture()
        build = Build.open(folder, sample.goal, test=sample.test, scripted=True)
        raise Exit(execute(build, read_notebook(None), yes=True, out=out))

"""The demo: a small expense tracker, and a script that adds budgets to it. Both are in `demo.toml`."""

import shlex
import sys
import tomllib
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

from orchestrator.scripted.script import Reply, Script, call
from orchestrator.workspace import Repository


@dataclass(frozen=True)
class Demo:
    goal: str
    test: str
    script: Script


def make_demo(folder: Path, pace: float) -> Demo:
    """Make the sample repository in `folder`. Each scripted turn takes about `pace` seconds."""
    story = tomllib.loads(files(__package__).joinpath("demo.toml").read_text("utf-8"))
    for path, content in story["repository"].items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(content)
    repo = Repository(folder, create=True)
    repo.git("add", "--force", ".")
    repo.move_branch("main", repo.commit(repo.git("write-tree"), [], "Total expenses by category"), "")
    test = f"{shlex.quote(sys.executable)} -m pytest -q"
    turns = {key: [_reply(turn, test, pace) for turn in said] for key, said in story["turns"].items()}
    return Demo(story["goal"], test, Script(turns))


def _reply(turn: dict[str, Any], test: str, pace: float) -> Reply:
    calls = [call("read_file", path=path) for path in turn.get("read", ())]
    calls += [call("write_file", path=path, content=content) for path, content in turn.get("write", {}).items()]
    calls += [call("edit_file", **edit) for edit in turn.get("edit", ())]
    calls += [call("bash", command=f"{test} {turn['test']}")] if "test" in turn else []
    calls += [call("submit", **turn["submit"])] if "submit" in turn else []
    return Reply(calls, turn.get("say", ""), seconds=pace)

"""The same build through Python, papermill and the command line. The scripted model answers at once.

python benchmarks/interfaces.py [TASKS ...]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from stage import BUILDBOOK, Stage, task

from orchestrator.cli.notebooks import SHIPPED

TEST = "cat tests/*.sh | sh -e"
PYTHON = """
import asyncio, sys
from orchestrator.build import Build
asyncio.run(Build.open(".", plan_file=sys.argv[1], test=sys.argv[2], approve_plan=True).run())
"""


def commands(plan):
    papermill = [Path(BUILDBOOK).with_name("papermill"), SHIPPED / "build.ipynb", plan.with_name("out.ipynb")]
    return {
        "Python": [sys.executable, "-c", PYTHON, plan, TEST],
        "papermill": [*papermill, "-r", "plan_file", plan, "-r", "test", TEST, "-p", "approve_plan", "True"],
        "buildbook run": [BUILDBOOK, "run", "--plan", plan, "--test", TEST, "--yes"],
    }


def seconds(command, stage):
    started = time.monotonic()
    subprocess.run(command, cwd=stage.repo, check=True, capture_output=True)
    return time.monotonic() - started


for size in map(int, sys.argv[1:] or (3, 60)):
    tasks = [task(f"t{n}", *[f"t{n // 3}"] * (n > 2)) for n in range(size)]
    for interface in commands(Path("plan.json")):
        with tempfile.TemporaryDirectory() as folder:
            os.environ["BUILDBOOK_HOME"] = f"{folder}/home"
            stage = Stage(Path(folder, "repo"))
            with stage.server:
                stage.server.capture()
                building = seconds(commands(stage.plan_file(*tasks))[interface], stage)
            status = seconds([BUILDBOOK, "status"], stage)
        print(f"{size:4} tasks  {interface:14} {building:5.1f} s, then status {status:.2f} s")

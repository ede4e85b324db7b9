"""Pull requests through the real `gh`, against a stand-in for GitHub's GraphQL API on a unix socket."""

import asyncio
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingUnixStreamServer

import pytest
from stage import ACCEPTS, SILENT, TEST, submit, task

from orchestrator.errors import Attention
from orchestrator.steps import decisions, handover

REPOSITORY = {"id": "R", "name": "r", "owner": {"login": "o"}, "viewerPermission": "WRITE"}


class GitHub(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def do_POST(self):
        request, pulls = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.server.pulls
        query, given = request["query"], request.get("variables", {}).get("input", {})
        if change := re.search(r"(createPullRequest|updatePullRequest|convertPullRequestToDraft|markPull\w+)\(", query):
            if change[1] == "createPullRequest":
                known = {"id": "P", "number": 1, "url": "https://github.localhost/o/r/pull/1", "state": "OPEN"}
                pulls.append(known | {"isDraft": given.get("draft", False), "isCrossRepository": False})
            elif change[1] != "updatePullRequest":
                pulls[0]["isDraft"] = change[1] == "convertPullRequestToDraft"
            pulls[-1] |= given
            asked = {name: pulls[-1][name] for name in ("id", "url") if re.search(rf"[{{,\s]{name}\b(?!:)", query)}
            data = {change[1]: {"pullRequest": asked}} if asked and "update" not in change[1] else {}
        elif "query PullRequestProjectItems" in query:
            data = {}
        elif "pullRequests(" in query:
            data = {"repository": {"pullRequests": {"nodes": pulls, "totalCount": len(pulls)}}}
        elif "pullRequest(" in query:
            data = {"repository": {"pullRequest": pulls[0]}}
        else:
            data = {"repository": REPOSITORY | {"defaultBranchRef": {"name": "main"}}} if "repository(" in query else {}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"data": data}).encode())


@pytest.fixture
def pulls(stage, tmp_path):
    if not shutil.which("gh") and not os.environ.get("CI"):
        pytest.skip("gh is not installed")
    stage.git("init", "--bare", str(tmp_path / "remote.git"))
    stage.git("remote", "add", "origin", "https://github.localhost/o/r.git")
    stage.git("remote", "set-url", "--push", "origin", str(tmp_path / "remote.git"))
    with tempfile.TemporaryDirectory() as folder, ThreadingUnixStreamServer(f"{folder}/s", GitHub) as server:
        server.pulls = []
        (tmp_path / "config.yml").write_text(f"http_unix_socket: {folder}/s\nversion: 1\n")
        os.environ.update(GH_CONFIG_DIR=str(tmp_path), GH_HOST="github.localhost", GH_NO_UPDATE_NOTIFIER="1")
        os.environ.update(GH_TOKEN="x", GH_ENTERPRISE_TOKEN="x")
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server.pulls
        server.shutdown()


def test_one_pull_request_is_a_draft_on_attention_and_updated_when_ready(stage, pulls, tmp_path):
    stage.says("reviewer:b", SILENT)
    plan = stage.plan_file(task("a"), task("b"), goal="--web $(touch x) tell @someone, fixes #12")
    done = stage.cli("run", "--plan", plan, "--test", TEST, "--yes", "--pr", "--json")
    assert (done.returncode, json.loads(done.stdout)["pull_request"]) == (1, pulls[0]["url"])
    assert (pulls[0]["isDraft"], pulls[0]["baseRefName"], "gave no verdict" in pulls[0]["body"]) == (True, "main", True)
    assert pulls[0]["title"].startswith("--web $(touch x)")
    assert not re.search(r"@someone|#12", pulls[0]["body"] + pulls[0]["title"])
    stage.says("reviewer:b", ACCEPTS)
    stage.cli("retry")
    result = stage.resume()
    done = stage.cli("pr")
    assert (done.stderr, done.stdout.strip()) == ("", pulls[0]["url"])
    assert (len(pulls), pulls[0]["isDraft"], "holds 2 of 2 tasks" in pulls[0]["body"]) == (1, False, True)
    assert stage.git("--git-dir", str(tmp_path / "remote.git"), "rev-parse", result["branch"]) == result["head"]


def test_the_checkout_runs_its_own_code_and_follows_the_branch(stage):
    stage.commit({"src/lib.py": ""})
    stage.run(task("a"))
    enter = asyncio.run(handover.check_out(stage.build.repo, stage.build.journal))
    stage.says("planner", submit(tasks=[task("b")]))
    decisions.revise(stage.build.journal, "And b")
    assert stage.resume()["verdict"] == "ready"
    line = f"{enter} && cat b.txt && {sys.executable} -c 'import lib; print(lib.__file__)'"
    said = subprocess.run(line, shell=True, capture_output=True, text=True).stdout
    assert said == f"yes\n{stage.build.folder}/checkout/src/lib.py\n"


def test_discarding_spares_unsaved_work_in_the_checkout(stage):
    result = stage.run(task("a"))
    asyncio.run(handover.check_out(stage.build.repo, stage.build.journal))
    (mine := stage.build.folder / "checkout/mine.txt").write_text("unsaved")
    with pytest.raises(Attention, match="unsaved"):
        asyncio.run(handover.discard(stage.build.repo, stage.build.journal))
    assert (mine.exists(), stage.git("rev-parse", result["branch"])) == (True, result["head"])


def test_commands_work_in_the_checkout_see_its_commits_and_discard_them_recoverably(stage):
    stage.run(task("a"))
    stage.cli("checkout")
    home, stage.repo = stage.repo, stage.build.folder / "checkout"
    stage.commit({"mine.txt": "mine"})
    assert json.loads(stage.cli("status", "--json").stdout)["verdict"] == "attention"
    stage.repo = home
    kept = re.search(r"NAME (\w+)", stage.cli("discard", "--yes").stdout)[1]
    stage.git("gc", "--prune=now")
    assert stage.git("show", f"{kept}:mine.txt") == "mine"

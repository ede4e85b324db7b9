"""Finding a repository's test command, and telling one that cannot start from one that fails."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from orchestrator.checks.proof import is_test_file
from orchestrator.records import CheckRun
from orchestrator.workspace import Finished

_NOT_STARTED = re.compile(
    r"^\S+: No module named \S+$|^\S+: can't open file .*$|^bash: -c: .*$|^sh: 0: .*$"
    r"|^.*: error: unrecognized arguments: .*$",
    re.MULTILINE,
)
# In a repository without tests, these are what the scaffolding task is there to mend.
_NOT_SET_UP = re.compile(r"Missing script: .*|No rule to make target .*|ERROR: file or directory not found: .*")
_SHELL_WORDS = {"cd", "export", "set", "source", "for", "if", "exec", "time"}


def detect_test_command(worktree: Path, files: Sequence[str], search_path: str) -> str:
    """The usual test command for the files here, or ""."""

    def holds(name: str, pattern: bytes) -> bool:
        return (worktree / name).is_file() and bool(re.search(pattern, (worktree / name).read_bytes()))

    if holds("package.json", rb'"test"\s*:\s*"(?!echo \\"Error: no test)'):
        return "npm test"
    if "go.mod" in files:
        return "go test ./..."
    if "Cargo.toml" in files:
        return "cargo test"
    if any(path.endswith(".py") and is_test_file(path) for path in files):
        return f"{'python' if shutil.which('python', path=search_path) else 'python3'} -m pytest -q"
    return "make test" if holds("Makefile", rb"(?m)^test\s*:") else ""


def cannot_start(run: CheckRun | Finished, files: Sequence[str]) -> str:
    """Why the command never reached any test of a tree with these `files`, or ""."""
    if run.exit_status in (126, 127):
        return (run.output.strip().splitlines() or ["command not found"])[-1]
    if run.exit_status == 0 or (isinstance(run, CheckRun) and (run.passed or run.failed)):
        return ""
    found = _NOT_STARTED.search(run.output) or (any(map(is_test_file, files)) and _NOT_SET_UP.search(run.output))
    return found.group().strip() if found else ""


def missing_program(command: str, search_path: str) -> str:
    """The program that `command` starts with, if it is not installed. Nothing is run."""
    program = next((word for word in command.split() if "=" not in word), "")
    plain = re.fullmatch(r"[\w+-][\w.+-]*", program) and program not in _SHELL_WORDS
    return program if plain and not shutil.which(program, path=search_path) else ""

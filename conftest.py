"""Keeps every test, and every notebook that nbval runs, away from real accounts and the user's own state."""

import os
import shutil
import tempfile

import pytest

for name in [name for name in os.environ if name.startswith(("ANTHROPIC_", "CLAUDE_", "GIT_", "BUILDBOOK_"))]:
    del os.environ[name]

SCRATCH = tempfile.mkdtemp(prefix="buildbook-tests-")
os.environ.update(
    ANTHROPIC_CONFIG_DIR=f"{SCRATCH}/anthropic",
    BUILDBOOK_HOME=f"{SCRATCH}/home",
    GIT_CONFIG_GLOBAL=os.devnull,
    GIT_CONFIG_NOSYSTEM="1",
    IPYTHONDIR=f"{SCRATCH}/ipython",
    JUPYTER_CONFIG_DIR=f"{SCRATCH}/jupyter-config",
    JUPYTER_DATA_DIR=f"{SCRATCH}/jupyter-data",
)


def pytest_unconfigure():
    shutil.rmtree(SCRATCH, ignore_errors=True)


@pytest.fixture(autouse=True)
def restore_environment():
    before = dict(os.environ)
    yield
    os.environ.clear()
    os.environ.update(before)

"""Real JupyterLab in real Chromium."""

import os
import shutil
import subprocess

import pytest
from lab import Lab
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=60_000)


@pytest.fixture
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not program and not os.environ.get("CI"):
        pytest.skip("no Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])


@pytest.fixture
def lab(browser, stage):
    lab = Lab(browser, stage.repo)
    yield lab
    try:
        lab.close()
    except subprocess.TimeoutExpired:
        lab.process.kill()
        raise

"""Using `buildbook lab` as a person does."""

import subprocess

from playwright.sync_api import expect
from stage import BUILDBOOK


class Lab:
    def __init__(self, browser, repo, **context):
        self.repo, self.process = repo, None
        self.page = browser.new_page(**{"viewport": {"width": 1366, "height": 850}} | context)
        self.page.set_default_timeout(60_000)
        self.page.on("dialog", lambda dialog: dialog.accept())
        self.panel = self.page.locator(".bb-panel")

    def open(self, *args, command=("lab",)):
        line = [BUILDBOOK, *command, "--no-browser", *map(str, args)]
        self.process = subprocess.Popen(line, cwd=self.repo, stdout=subprocess.PIPE, text=True)
        self.page.goto(next(line for line in self.process.stdout if line.startswith("http")).strip())
        self.ready()

    def ready(self):
        expect(self.page.locator("#jp-main-statusbar")).to_contain_text("Idle")
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)

    def menu(self, menu, command):
        self.page.get_by_role("menuitem", name=menu, exact=True).click()
        self.page.locator(f".lm-Menu-item[data-command='{command}']").click()

    def run_all(self):
        self.menu("Run", "runmenu:run-all")

    def button(self, name):
        return self.panel.get_by_role("button", name=name, exact=True)

    def press(self, name):
        self.button(name).click()

    def field(self, name):
        return self.panel.locator(f"[name={name}]")

    def task(self, id):
        return self.panel.locator(f"button[data-task='{id}']")

    def card(self, title):
        return self.page.locator(".bb-card").filter(has=self.page.locator(f"b:text-is('{title}')"))

    def close(self):
        self.page.close()
        if self.process:
            self.process.terminate()
            self.process.communicate(timeout=30)

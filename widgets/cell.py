"""One cell's output: controls while it waits, then static evidence in the same place."""

import asyncio
import time
from contextlib import suppress

from IPython.core.getipython import get_ipython
from IPython.core.interactiveshell import ExecutionResult
from IPython.display import DisplayHandle

from orchestrator.errors import Attention
from widgets.panel import Panel, current_page, current_request
from widgets.screen import Screen

_REGIONS = ("top", "map", "detail", "bottom")
_QUICK = 0.15  # a step that is only replayed ends before its controls would flash up


class PageReplaced(Attention):
    """A reloaded page never sees a running cell's output, and its own cells would queue behind that one."""


def _step_aside() -> None:
    """Let the running cell fail without dropping what the new page has queued, and drop what the old page did."""
    shell, old_page, deadline = get_ipython(), current_page(), time.monotonic() + 5
    assert shell

    def forgive(result: ExecutionResult) -> None:
        shell.events.unregister("post_run_cell", forgive)
        result.error_in_exec = None

    def drop(lines: list[str]) -> list[str]:
        return ["pass\n"] if current_page() == old_page and time.monotonic() < deadline else lines

    shell.events.register("post_run_cell", forgive)
    shell.input_transformers_cleanup.append(drop)


def interactive() -> bool:
    """Whether a person ran this cell. papermill and nbval say only that they take no input."""
    return bool(current_request().get("content", {}).get("allow_stdin"))


class Cell:
    def __init__(self) -> None:
        self._handle: DisplayHandle | None = None
        self._shown: object = None

    def show(self, bundle: object) -> None:
        if bundle == self._shown:
            return
        if self._handle:
            self._handle.update(bundle, raw=True)
        else:
            self._handle = DisplayHandle()
            self._handle.display(bundle, raw=True)
        self._shown = bundle

    async def wait_on(self, screen: Screen) -> None:
        """Show `screen`, and act on its buttons, until it is done."""
        deadline = time.monotonic() + _QUICK
        await screen.look()
        while not screen.done and time.monotonic() < deadline:
            await asyncio.sleep(0.01)
            await screen.look()
        if screen.done:
            return
        version, panel = screen.version(), Panel(**screen.draw(*_REGIONS))
        self.show(panel._repr_mimebundle_()[0])  # type: ignore[index]
        redraw_at = 0.0
        try:
            while not screen.done:
                if panel.page_replaced:
                    _step_aside()
                    raise PageReplaced("This notebook was opened in a new page; run its cells again there.")
                await self._serve(screen, panel)
                await screen.look()
                if (now := time.monotonic()) >= redraw_at and screen.version() != version and not screen.done:
                    version = screen.version()
                    _send(panel, screen.draw(*_REGIONS))
                    redraw_at = now + max(0.25, 25 * (time.monotonic() - now))  # leaves the build most of the time
        except asyncio.CancelledError:
            raise Attention("Interrupted, with everything kept; run the cell again to go on.") from None
        finally:
            self.show({"text/plain": ""})
            panel.close()

    async def _serve(self, screen: Screen, panel: Panel) -> None:
        """Handle the next click, if one comes soon."""
        click = None
        with suppress(TimeoutError):
            async with asyncio.timeout(0.1):
                click = await panel.clicks.get()
        if click is None:
            return
        if click.action in screen.slow:
            screen.notice, screen.failed = screen.slow[click.action], False
            _send(panel, screen.draw("top"))
        await screen.handle(click)
        _send(panel, screen.draw("top", "detail") | {"handled": panel.handled + 1})


def _send(panel: Panel, values: dict[str, str] | dict[str, str | int]) -> None:
    with panel.hold_sync():
        for name, value in values.items():
            setattr(panel, name, value)

"""The one widget: regions of HTML from the kernel, and the person's actions back to it.

Actions travel as custom messages with the form's fields in them. A value widget would not do: while a cell
awaits, the frontend holds back every change after the first.
"""

import asyncio
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from anywidget import AnyWidget
from IPython.core.getipython import get_ipython
from traitlets import Int, Unicode

_STATIC = Path(__file__).with_name("static")


def current_request() -> dict[str, Any]:
    """The message that the kernel is handling."""
    kernel = getattr(get_ipython(), "kernel", None)
    return dict(kernel.get_parent("shell")) if kernel else {}


def current_page() -> str:
    return str(current_request().get("header", {}).get("session", ""))


@dataclass(frozen=True)
class Click:
    action: str
    value: str
    fields: dict[str, str]


class Panel(AnyWidget):
    _esm = (_STATIC / "panel.js").read_text("utf-8")
    _css = (_STATIC / "panel.css").read_text("utf-8")

    top = Unicode().tag(sync=True)
    map = Unicode().tag(sync=True)
    detail = Unicode().tag(sync=True)
    bottom = Unicode().tag(sync=True)
    handled = Int().tag(sync=True)

    def __init__(self, **regions: str) -> None:
        self.clicks: asyncio.Queue[Click] = asyncio.Queue()
        self.page_replaced = False
        self._page, self._loop = current_page(), asyncio.get_running_loop()
        super().__init__(**regions)
        self.on_msg(self._received)

    def _received(self, _: object, message: dict[str, Any], buffers: object) -> None:
        fields = {str(name): str(value) for name, value in message["fields"].items()}
        click = Click(str(message["action"]), str(message["value"]), fields)
        self._loop.call_soon_threadsafe(self.clicks.put_nowait, click)  # JupyterLab may deliver it on a subshell

    def get_state(self, key: Any = None, drop_defaults: bool = False) -> Any:
        # A page that has just loaded asks for the whole state of every widget.
        self.page_replaced |= key is None and current_page() != self._page
        return super().get_state(key, drop_defaults)

"""A build's steps as notebook cells."""

import asyncio

from IPython.display import display

from orchestrator.build import Build
from orchestrator.evidence import text
from orchestrator.evidence.cards import Cards


class Book:
    def __init__(self, build: Build) -> None:
        self.build = build
        self._cards = Cards(build.state)
        display(self._bundle("start"), raw=True)

    def _bundle(self, step: str, running: bool = False) -> dict[str, str]:
        return {"text/html": self._cards.step(step, running=running), "text/plain": text.status(self.build.state)}

    async def _run(self, step: str) -> None:
        handle = display({"text/plain": "…"}, raw=True, display_id=True)
        work = asyncio.ensure_future(getattr(self.build, step)())
        try:
            while not (await asyncio.wait([work], timeout=1))[0]:
                handle.update(self._bundle(step, True), raw=True)
            await work
        finally:
            handle.update(self._bundle(step), raw=True)

    def __getattr__(self, step):
        return lambda: self._run(step)

    @classmethod
    def open(cls, *a, **k):
        return cls(Build.open(*a, **k))

"""Starts whatever each task needs next, the moment it can, until no task can move."""

import asyncio
from collections import Counter
from collections.abc import Callable, Coroutine

from orchestrator.journal import Journal, State
from orchestrator.journal.standing import HELD, standings
from orchestrator.journal.state import Action, Standing


def startable(state: State, found: dict[str, Standing], busy: dict[str, Action]) -> list[tuple[str, Action]]:
    """The actions to start now, those with the longest chain of dependents first."""
    limits = {"implement": state.settings.jobs, "review": state.settings.jobs, "check": len(found), "land": 1}
    used = Counter(busy.values())
    chain = dict.fromkeys(found, 0)
    for id in reversed(found):
        for other in found[id].needs:
            chain[other] = max(chain[other], chain[id] + 1)
    chosen = []
    for id in sorted(found, key=lambda id: -chain[id]):
        if (action := found[id].action) and id not in busy and used[action] < limits[action]:
            used[action] += 1
            chosen.append((id, action))
    return chosen


async def schedule(journal: Journal, act: Callable[[str, Action], Coroutine[None, None, None]]) -> None:
    """When an action raises, those under way are left to finish, since they have been paid for."""
    running: dict[str, tuple[Action, asyncio.Task[None]]] = {}
    attempts: dict[str, int] = {}
    failure: BaseException | None = None
    try:
        while True:
            found = standings(journal.state)
            for id, (action, work) in list(running.items()):
                unwanted = found[id].status in HELD or journal.state.tasks[id].attempt != attempts[id]
                if work.done():
                    del running[id]
                    failure = failure or (None if work.cancelled() else work.exception())
                elif unwanted and action != "land" and not work.cancelling():
                    work.cancel()
            if not failure:
                busy = {id: action for id, (action, _) in running.items()}
                for id, action in startable(journal.state, found, busy):
                    running[id] = action, asyncio.create_task(act(id, action))
                    attempts[id] = journal.state.tasks[id].attempt
            if not running:
                break
            # The timeout lets a decision from another process take effect while everything is busy.
            await asyncio.wait([work for _, work in running.values()], timeout=0.25, return_when="FIRST_COMPLETED")
    finally:
        for _, work in running.values():
            if not work.cancelling():
                work.cancel()
        await asyncio.gather(*(work for _, work in running.values()), return_exceptions=True)
    if failure:
        raise failure

"""A rough time and cost for a plan, shown before it is approved."""

from dataclasses import dataclass

from orchestrator.journal import State

# Assumed minutes and dollars at the default models' prices: for one task with its review, and for the last judges.
_TASK = {"mechanical": (2.5, 0.15), "standard": (4.0, 0.45), "capable": (7.0, 1.1)}
_JUDGES = (4.0, 0.8)


@dataclass(frozen=True)
class Forecast:
    seconds: float
    usd: float


def forecast(state: State) -> Forecast:
    baseline = state.checks.get(state.prepared.baseline) if state.prepared else None
    checking = 3 * baseline.seconds if baseline else 0
    takes = {id: _TASK[entry.task.tier][0] * 60 + checking for id, entry in state.tasks.items()}
    ends: dict[str, float] = {}
    for id, entry in state.tasks.items():
        ends[id] = takes[id] + max((ends[other] for other in entry.task.depends_on), default=0)
    building = max(*ends.values(), sum(takes.values()) / state.settings.jobs, 0)
    dollars = sum(_TASK[entry.task.tier][1] for entry in state.tasks.values())
    return Forecast(building + _JUDGES[0] * 60, dollars + _JUDGES[1])

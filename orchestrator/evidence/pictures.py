"""The geometry of the task graph, the timeline and the cost chart."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from orchestrator.journal import State

WIDTH = 900


@dataclass(frozen=True)
class Graph:
    width: float
    height: float
    box: tuple[int, int]
    places: dict[str, tuple[float, float]]
    edges: list[tuple[str, str]]


def graph(depends_on: Mapping[str, Sequence[str]]) -> Graph:
    """Lay out tasks, given dependencies first, in rows from the top. A row that is too wide wraps."""
    (wide, high), gap = ((164, 52), 16) if len(depends_on) <= 40 else ((82, 34), 8)
    above: dict[str, set[str]] = {}
    depth: dict[str, int] = {}
    edges = []
    levels = defaultdict(list)
    for id, needs in depends_on.items():
        implied = set().union(*(above[other] for other in needs))
        above[id] = implied | set(needs)
        edges += [(other, id) for other in needs if other not in implied]
        depth[id] = max((depth[other] + 1 for other in needs), default=0)
        levels[depth[id]].append(id)
    per_row = min((WIDTH + gap) // (wide + gap), max(map(len, levels.values()), default=1))
    width = per_row * (wide + gap) - gap
    places: dict[str, tuple[float, float]] = {}
    y = 0.0
    for _, ids in sorted(levels.items()):
        ids.sort(key=lambda id: sum(places[other][0] for other in depends_on[id]) / max(1, len(depends_on[id])))
        for first in range(0, len(ids), per_row):
            row = ids[first : first + per_row]
            left = (width - (len(row) * (wide + gap) - gap)) / 2
            places |= {id: (left + n * (wide + gap), y) for n, id in enumerate(row)}
            y += high + gap
        y += gap
    return Graph(width, max(0, y - 2 * gap), (wide, high), places, edges)


@dataclass(frozen=True)
class Bar:
    """`gap` and `width` are percentages of the timeline."""

    kind: str
    label: str
    seconds: float
    gap: float
    width: float


def timeline(state: State) -> tuple[dict[str, list[list[Bar]]], float]:
    """Lanes of bars for each task or role, and the seconds that they span. Time when nothing ran is left out."""
    spans = [
        (start, end, agent.opening.task or agent.opening.role, agent.opening.role, agent.opening.model)
        for agent in state.agents.values()
        for start, end in agent.spans
    ]
    spans += [(at - ran.run.seconds, at, ran.task or "checks", "check", ran.purpose) for ran, at in state.check_times]
    spans.sort()
    shifted, idle, busy_until = [], spans[0][0] if spans else 0, 0.0
    for start, end, *about in spans:
        idle += max(0, start - idle - busy_until - 2)
        shifted.append((start - idle, end - idle, about))
        busy_until = max(busy_until, end - idle)
    scale = 99 / max(busy_until, 0.001)
    rows: dict[str, list[list[Bar]]] = defaultdict(list)
    ends: dict[str, list[float]] = defaultdict(list)
    for start, end, (row, kind, label) in shifted:
        left, width = start * scale, max(0.3, (end - start) * scale)
        lane = next((n for n, used in enumerate(ends[row]) if used <= left + 0.3), len(ends[row]))
        if lane == len(ends[row]):
            ends[row].append(0)
            rows[row].append([])
        gap = max(0, left - ends[row][lane])
        rows[row][lane].append(Bar(kind, label, end - start, gap, width))
        ends[row][lane] += gap + width
    return rows, busy_until


def costs(state: State, by: str, most: int = 12) -> list[tuple[str, float]]:
    """Dollars by `task`, `role` or `model`, largest first."""
    totals: Counter[str] = Counter()
    for agent in state.agents.values():
        totals.update({getattr(agent.opening, by) or "(whole build)": agent.usage.usd})
    ranked: list[tuple[str, float]] = list(totals.most_common())
    rest = ranked[most:]
    return ranked[:most] + [(f"{len(rest)} others", sum(amount for _, amount in rest))] * bool(rest)

"""Reading, linting and ordering plans."""

from orchestrator.plans.lint import lint, lint_plan, order, ordered, usable
from orchestrator.plans.paths import covers
from orchestrator.plans.reading import read_plan

__all__ = ["covers", "lint", "lint_plan", "order", "ordered", "read_plan", "usable"]

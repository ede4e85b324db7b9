"""The only state of a run: events in SQLite, and their fold."""

from orchestrator.journal.state import AgentState, FindingState, State, TaskState
from orchestrator.journal.store import Journal

__all__ = ["AgentState", "FindingState", "Journal", "State", "TaskState"]

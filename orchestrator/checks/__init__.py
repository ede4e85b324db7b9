"""What commands decide: whether a tree passes, and whether a patch's tests pin it."""

from orchestrator.checks.detection import cannot_start, detect_test_command, missing_program
from orchestrator.checks.proof import prove
from orchestrator.checks.running import Checks, Result

__all__ = ["Checks", "Result", "cannot_start", "detect_test_command", "missing_program", "prove"]

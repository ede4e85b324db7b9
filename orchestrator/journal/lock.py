"""One driver at a time. The system frees the lock when its holder dies."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from orchestrator.errors import Busy


@contextmanager
def driving(folder: Path, what: str = "driver") -> Iterator[None]:
    """Hold a lock of the run in `folder`."""
    lock = FileLock(folder / f"{what}.lock")
    try:
        lock.acquire(timeout=0.2)  # long enough to outlast someone who only looks
    except Timeout:
        raise Busy(f"Run {folder.name} is being driven by another process; wait, or `buildbook cancel` it.") from None
    try:
        yield
    finally:
        lock.release()


def is_driven(folder: Path) -> bool:
    """Whether a step is running, or a whole notebook that is between two steps."""
    try:
        with FileLock(folder / "driver.lock", timeout=0), FileLock(folder / "notebook.lock", timeout=0):
            return False
    except Timeout:
        return True

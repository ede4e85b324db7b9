"""Settings: defaults, then the repository's `buildbook.toml`, then flags or notebook parameters."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field, ValidationError

from orchestrator.errors import BadInput
from orchestrator.records import Record, explain

FIX_CYCLES = 5
FRESH_FROM_CYCLE = 4
PLAN_REVISIONS = 3
CRITIC_ROUNDS = 3

_WAYS_TO_CHECK = ("test", "smoke", "review_only")


class _Table(Record):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Models(_Table):
    """The model of each tier. `escalation` is the tier above `capable`, when it is set."""

    mechanical: str = "claude-haiku-5-5"
    standard: str = "claude-sonnet-5-6"
    capable: str = "claude-opus-5-6"
    escalation: str = ""


class Price(_Table):
    """USD for a million tokens of a model that genai-prices does not know."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)


class Settings(_Table):
    test: str = ""
    smoke: str = ""
    review_only: bool = False
    checks: dict[str, str] = Field(default_factory=dict)
    jobs: int = Field(8, ge=1, le=256)
    budget: float = Field(50, gt=0)
    max_time: float = Field(480, gt=0)  # minutes
    max_turns: int = Field(100, ge=1, le=1000)
    check_timeout: float = Field(1800, gt=0)  # seconds
    retry_for: float = Field(900, ge=0)  # seconds
    models: Models = Field(default_factory=Models)
    prices: dict[str, Price] = Field(default_factory=dict)
    sandbox: bool = True
    scripted: bool = False

    def changed(self, changes: Mapping[str, Any], origin: str = "A setting") -> "Settings":
        """These settings with `changes` on top. None and "" leave a setting as it is."""
        given = {name: value for name, value in changes.items() if value not in (None, "")}
        values = self.model_dump()
        if any(given.get(way) for way in _WAYS_TO_CHECK):
            values = {name: value for name, value in values.items() if name not in _WAYS_TO_CHECK}
        for table in ("models", "prices", "checks"):
            if isinstance(given.get(table), dict):
                given[table] = values[table] | given[table]
        try:
            settings = Settings(**values | given)
        except ValidationError as error:
            raise BadInput(f"{origin} is wrong ({explain(error)}); correct it.") from None
        if sum(bool(getattr(settings, way)) for way in _WAYS_TO_CHECK) > 1:
            raise BadInput("A test command, a smoke command and review only exclude each other; choose one.")
        return settings


def read_settings(root: Path) -> Settings:
    """The settings of the repository at `root`."""
    file = root / "buildbook.toml"
    try:
        values = tomllib.loads(file.read_text("utf-8-sig")) if file.exists() else {}
    except (OSError, ValueError) as error:
        raise BadInput(f"{file} cannot be read as UTF-8 TOML ({error}); correct it and run again.") from None
    for name in values.keys() & {"sandbox", "scripted"}:
        raise BadInput(f"A repository cannot set `{name}`; remove it from {file}.")
    return Settings().changed(values, origin=str(file))

"""A plan from a file."""

import json
from pathlib import Path

from pydantic import ValidationError

from orchestrator.errors import BadInput
from orchestrator.records import Plan, explain

LARGEST_FILE = 10_000_000


def read_plan(file: Path | str) -> Plan:
    """The plan in `file`, not yet linted."""
    try:
        with Path(file).expanduser().open("rb") as stream:
            data = stream.read(LARGEST_FILE + 1)
        if len(data) > LARGEST_FILE:
            raise BadInput(f"The plan {file} is larger than 10 MB; split it into several plans.")
        return Plan.model_validate(json.loads(data))
    except OSError as error:
        raise BadInput(f"The plan {file} cannot be read ({error.strerror}); check the path.") from None
    except ValidationError as error:
        raise BadInput(f"The plan {file} is not in the plan format ({explain(error)}); correct it.") from None
    except (ValueError, RecursionError) as error:
        raise BadInput(f"The plan {file} is not UTF-8 JSON ({error}); correct it.") from None

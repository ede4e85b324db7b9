"""Which environment variables are secrets, and taking their values out of what is stored."""

import os
import re
from collections.abc import Callable
from typing import Any

_NAME = re.compile(r"(^|_)(API_?KEY|KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|CUSTOM_HEADERS)$", re.IGNORECASE)
# Shorter values, such as "postgres", are also ordinary words, and replacing them would garble code.
_SHORTEST = 12
# A variable such as CACHE_KEY may well hold a commit or a branch, which the run has to keep.
_IDENTIFIERS = {"repo", "base", "base_branch", "branch", "head", "commit", "tree", "subject", "model"}


def is_secret(name: str) -> bool:
    return bool(_NAME.search(name))


def redactor() -> Callable[[Any], Any]:
    """A function that replaces this environment's secrets in the text of JSON data."""
    values = {value for name, value in os.environ.items() if is_secret(name) and len(value) >= _SHORTEST}
    secrets = sorted(values, key=len, reverse=True)

    def redact(data: Any) -> Any:
        if isinstance(data, dict):
            return {key: value if key in _IDENTIFIERS else redact(value) for key, value in data.items()}
        if isinstance(data, list):
            return list(map(redact, data))
        for secret in secrets if isinstance(data, str) else ():
            data = data.replace(secret, "[redacted]")
        return data

    return redact

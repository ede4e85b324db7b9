"""Which environment variables are secrets, and taking their values out of what is stored."""

import json
import os
import re
from collections.abc import Callable

_NAME = re.compile(r"(^|_)(API_?KEY|KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|CUSTOM_HEADERS)$", re.IGNORECASE)
# Shorter values, such as "postgres", are also ordinary words, and replacing them would garble code.
_SHORTEST = 12


def is_secret(name: str) -> bool:
    return bool(_NAME.search(name))


def redactor() -> Callable[[str], str]:
    """A function that replaces this environment's secrets in JSON text."""
    values = {value for name, value in os.environ.items() if is_secret(name) and len(value) >= _SHORTEST}
    quoted = sorted((json.dumps(value, ensure_ascii=False)[1:-1] for value in values), key=len, reverse=True)

    def redact(text: str) -> str:
        for secret in quoted:
            text = text.replace(secret, "[redacted]")
        return text

    return redact

"""A task's `files`: paths, folders and globs. Brackets are literal, as in `app/[id]/page.tsx`."""

import posixpath
import re
from functools import lru_cache

_WILD = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def normal(pattern: str) -> str:
    path = re.sub(r"\*{2,}(/\*{2,})*", "**", posixpath.normpath(pattern.strip().replace("\\", "/")))
    return "**" if path == "." and pattern.strip() else path


def is_outside(pattern: str) -> bool:
    parts = normal(pattern).lower().split("/")
    return parts[0] in ("", ".", "..", "~") or ".git" in parts or bool(re.match(r"[a-z]:", parts[0]))


def is_glob(pattern: str) -> bool:
    return "*" in pattern or "?" in pattern


@lru_cache(maxsize=4096)
def _regex(pattern: str) -> re.Pattern[str]:
    parts = re.split(r"(\*\*/|\*\*|\*|\?)", normal(pattern))
    return re.compile("".join(_WILD.get(part) or re.escape(part) for part in parts) + "(?:/.*)?", re.DOTALL)


def covers(pattern: str, path: str) -> bool:
    return bool(_regex(pattern).fullmatch(path))


def may_overlap(glob: str, other: str) -> bool:
    """Whether some file could match both. It errs towards yes, which costs only parallelism."""
    ours, theirs = re.split(r"[*?]", glob), re.split(r"[*?]", other)
    if not is_glob(other):
        return covers(glob, other) or ours[0].startswith(f"{other}/")
    starts = ours[0].startswith(theirs[0]) or theirs[0].startswith(ours[0])
    return starts and (ours[-1].endswith(theirs[-1]) or theirs[-1].endswith(ours[-1]))

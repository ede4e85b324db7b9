"""A git diff as files and runs of lines, with its code highlighted."""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import groupby
from pathlib import PurePosixPath

from pygments.lexer import Lexer
from pygments.lexers import get_all_lexers, get_lexer_by_name
from pygments.token import Comment, Keyword, Name, Number, String

# Mid tones, which read on both a light and a dark page.
_COLOURS = {Comment: "#848d97", Keyword: "#a45ee5", String: "#c9701c", Number: "#2f8be0", Name.Function: "#2f8be0"}
_ALIASES = {"mjs": "js", "cjs": "js", "yml": "yaml", "h": "c", "cc": "cpp", "pyi": "py", "kt": "kotlin"}
_HEADER = re.compile(r'diff --git "?a/(.*?)"? "?b/(.*?)"?$')
_HUNK = re.compile(r"@@ -\d+(?:,\d+)? \+(\d+)")


@dataclass
class FileDiff:
    path: str
    lines: list[tuple[int, str]] = field(default_factory=list)  # each with its number in the new file, or 0
    notes: list[str] = field(default_factory=list)

    def count(self, sign: str) -> int:
        return sum(text.startswith(sign) for _, text in self.lines)


def parse(diff: str) -> list[FileDiff]:
    files: list[FileDiff] = []
    number = None
    for line in diff.split("\n"):
        if header := _HEADER.match(line):
            files.append(FileDiff(header[2]))
            number = None
        elif not files:
            continue
        elif hunk := _HUNK.match(line):
            number = int(hunk[1])
            files[-1].lines.append((0, line))
        elif number is None:
            files[-1].notes += [] if line.startswith(("index ", "--- ", "+++ ", "similarity")) else [line]
        else:
            in_new = line.startswith(("+", " "))
            files[-1].lines.append((number * in_new, line.removesuffix("\r")))
            number += in_new
    return files


def first_lines(file: FileDiff, limit: int) -> list[tuple[int, str]]:
    """As many of the file's lines as fit in `limit` characters."""
    kept = []
    for number, text in file.lines:
        if (limit := limit - min(len(text), 1000) - 1) < 0:
            break
        kept.append((number, text if len(text) <= 1000 else f"{text[:1000]}…"))
    return kept


@lru_cache(maxsize=256)
def _lexer(suffix: str) -> Lexer:
    """Found by alias, which nearly every suffix is: looking by file name scans every installed package."""
    known = any(suffix in aliases for _, aliases, _, _ in get_all_lexers(plugins=False))
    lexer: Lexer = get_lexer_by_name(suffix if known else _ALIASES.get(suffix, "text"), stripnl=False)
    return lexer


def runs(lines: list[tuple[int, str]], path: str) -> list[tuple[str, list[tuple[str, str]]]]:
    """Runs of lines with the same sign, each as pieces of text with their colours."""
    file = PurePosixPath(path)
    lexer = _lexer((file.suffix[1:] or file.name).lower())
    found = []
    for sign, run in groupby((text for _, text in lines), key=lambda text: text[:1]):
        if sign not in ("+", "-", " "):
            found.append(("@", [("", "".join(f"{text}\n" for text in run))]))
            continue
        pieces, at_start = [], True
        for token, text in lexer.get_tokens("".join(f"{text[1:]}\n" for text in run)):
            colour = next((_COLOURS[kind] for kind in token.split() if kind in _COLOURS), "")
            for part in re.findall(r"[^\n]*\n|[^\n]+", text):
                pieces += [("", f"{sign} ")] * at_start + [(colour, part)]
                at_start = part.endswith("\n")
        merged = [(colour, "".join(text for _, text in same)) for colour, same in groupby(pieces, key=lambda p: p[0])]
        found.append((sign, merged))
    return found

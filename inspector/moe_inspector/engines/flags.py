"""An engine's command-line flags, under all the spellings that its parser takes."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from moe_inspector.model.errors import UsageError

_FLAG = re.compile(r"--?[A-Za-z]")


class Given(NamedTuple):
    name: str | None
    """The flag's full name without dashes in front. None for one that we do not know."""
    value: str | None
    words: tuple[str, ...]


@dataclass(frozen=True)
class Flags:
    """Each flag is its full name, then its aliases, with spaces between."""

    valued: tuple[str, ...]
    switches: tuple[str, ...]
    harmless: tuple[str, ...]
    """Flags that cannot change a verdict. They are known so that abbreviations resolve as the engine's do."""

    def parse(self, words: Sequence[str]) -> Iterator[Given]:
        at = 0
        while at < len(words):
            start, word = at, words[at]
            at += 1
            if not _FLAG.match(word):
                yield Given("", word, (word,))
                continue
            spelling, equals, value = word.partition("=")
            name = self._resolve(spelling)
            is_switch = any(name == flag.split()[0] for flag in self.switches)
            if not (equals or is_switch) and at < len(words) and not _FLAG.match(words[at]):
                value, at = words[at], at + 1
            if name and not value and any(name.partition(".")[0] == flag.split()[0] for flag in self.valued):
                raise UsageError(f"{spelling} needs a value.")
            yield Given(name, value or None, tuple(words[start:at]))

    def is_harmless(self, name: str) -> bool:
        return any(name == flag.split()[0] for flag in self.harmless)

    def _resolve(self, spelling: str) -> str | None:
        typed, dot, inner = spelling.lstrip("-").partition(".")
        typed = typed.replace("_", "-")
        names = {
            alias: flag.split()[0] for flag in (*self.valued, *self.switches, *self.harmless) for alias in flag.split()
        }
        if typed in names:
            return names[typed] + dot + inner
        matches = sorted({name for alias, name in names.items() if alias.startswith(typed)})
        if not spelling.startswith("--") or not matches:
            return None
        if len(matches) > 1:
            raise UsageError(f"{spelling} is ambiguous: it could be --{' or --'.join(matches)}.")
        return matches[0]

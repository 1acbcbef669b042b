"""How a message names an option or a command: as its reader would type it.

Code gives Python's name for it, and its value. A Python caller reads `sd=1` and `study.freeze()`,
where the command line's user reads `--sd 1` and `beforehand freeze NAME`. Text that is stored, such
as a deviation's summary, is read by both. It names only a verb, as in `label`, and no option.
"""

import json
import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from enum import Enum, auto
from typing import Literal, TypeAlias

Caller: TypeAlias = Literal["python", "shell"]


class Blank(Enum):
    """What the reader is to fill in. It is written by its name, without quotes."""

    FILE = auto()
    HEADER = auto()
    LEVEL = auto()
    MODEL = auto()
    NAME = auto()
    NUMBER = auto()
    URL = auto()
    VALUE = auto()


_Single: TypeAlias = str | float | Blank
Given: TypeAlias = _Single | Mapping[str, _Single]

FLAGS = {
    "constants": "--set",
    "effects": "--effect",
    "folder": "--to",
    "path": "--to",
    "rename": "--column",
    "sample": "--with",
    "settings": "--set",
    "sizes": "--n",
    "template": "--from",
}
"""The arguments whose flags have other names."""

_caller: Caller = "python"  # not a ContextVar, which a new thread would not inherit


def caller() -> Caller:
    return _caller


@contextmanager
def called_from(who: Caller) -> Iterator[None]:
    """Word messages for this caller."""
    global _caller
    before, _caller = _caller, who
    try:
        yield
    finally:
        _caller = before


def argument(name: str, value: Given | None = None) -> str:
    """Name one of `Study`'s arguments, with a value if there is one."""
    if _caller == "python":
        return f"`{name}`" if value is None else f"{name}={_in_python(value)}"
    flag = FLAGS.get(name, f"--{name}")
    if value is None or value is True:
        return flag
    if isinstance(value, Mapping):
        pairs = (f"{key}={_spelt(each)}" for key, each in value.items())
        return " ".join(f"{flag} {_in_shell(pair)}" for pair in pairs)
    return f"{flag} {_in_shell(_spelt(value))}"


def arguments(**given: Given | None) -> str:
    """Name several arguments as they would stand in one call."""
    between = ", " if _caller == "python" else " "
    return between.join(argument(name, value) for name, value in given.items())


def call(method: str, study: str | Blank, /, *values: _Single, **named: Given) -> str:
    """Write a call of one of `Study`'s methods on the study of this name."""
    last = [arguments(**named)] if named else []
    if _caller == "python":
        return f"study.{method}({', '.join([*map(_in_python, values), *last])})"
    verb, *flags = ("run", "--pilot") if method == "pilot" else (method,)
    subjects = values if method == "status" else (study, *values)
    return " ".join(["beforehand", verb, *map(_in_shell, map(_spelt, subjects)), *flags, *last])


def _spelt(value: _Single) -> str:
    return value.name if isinstance(value, Blank) else str(value)


def _in_python(value: Given) -> str:
    if isinstance(value, Mapping):
        pairs = (f"{_in_python(key)}: {_in_python(each)}" for key, each in value.items())
        return f"{{{', '.join(pairs)}}}"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else _spelt(value)


def _in_shell(word: str) -> str:
    """Double quotes work on Windows too, so they are used unless a shell would act within them."""
    if re.fullmatch(r"\w[\w./=-]*", word):
        return word
    return shlex.quote(word) if re.search(r'["$`\\!]', word) else f'"{word}"'

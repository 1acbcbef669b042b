"""A registration's Markdown: its contract blocks, with each key's line, and its open questions."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, ScalarNode, SequenceNode

from beforehand.contract import limits
from beforehand.contract.errors import ContractError, RegistrationError
from beforehand.contract.idioms import with_backticks
from beforehand.contract.sections import SECTIONS, TableSpec
from beforehand.errors import Refusal

# In every other section a value is text as typed, so that the level 007 is not the number 7.
_TYPED_SECTIONS = ("run", "interval", "bayes")
# These merge at any depth. In the others, a name under the section may be given only once.
_DEEP_SECTIONS = ("data", "tables", "run", "bayes")
_ROW_RULES = ("exclude", "select", "expect", "missing_codes", "ranges")
_NAMING = re.compile(r"(?:(?:data|tables\.[^.]+)\.columns|define|estimands)\.(.+?)(?: by .+)?")
_EXPRESSION = re.compile(
    r"(define|estimands|gates|verdicts|models)\.|.*\.(exclude\.|select|expect)"
)
NEGATED = 'YAML takes a "!" at the start of a value for a tag, and drops it; write not'


@dataclass
class Blocks:
    """The merged sections. `lines` is keyed by places such as `verdicts.Better`."""

    path: str
    title: str = ""
    sections: dict[str, Any] = field(default_factory=dict)
    lines: dict[str, int] = field(default_factory=dict)
    texts: dict[str, str] = field(default_factory=dict)
    """Each single value as it was written, by its place."""
    tagged: list[int] = field(default_factory=list)
    """The lines of values that start with "!". Earlier releases froze them, so they are read."""

    @contextmanager
    def placing_errors(self) -> Iterator[None]:
        """Give any `ContractError` the line of its place, or of the nearest one above that."""
        try:
            yield
        except ContractError as fault:
            place = fault.place
            while place and place not in self.lines:
                place = place.rpartition(".")[0]
            line = self.lines.get(place, min(self.lines.values(), default=1))
            raise self.at_line(line, self._bare_name(place) or str(fault)) from None

    def _bare_name(self, place: str) -> str | None:
        """The cause of a fault in an expression that holds a name such as `Reaction Time` bare."""
        places = (place, place.removeprefix("tables."), f"{place}.require")
        text = next(filter(None, map(self.texts.get, places)), "")
        # A formula's names may hold dots, as in R. An entry may be named after its own expression.
        plain = r"[^\W\d][\w.]*" if place.startswith("models.") else r"[^\W\d]\w*"
        names = (m[1] for m in map(_NAMING.fullmatch, self.lines) if m and m[0] != place)
        odd = [n for n in names if any(map(str.isalpha, n)) and not re.fullmatch(plain, n)]
        if not _EXPRESSION.match(place) or (mended := with_backticks(text, odd)) == text:
            return None
        if mended.startswith("`"):
            mended = "'" + mended.replace("'", "''") + "', with the quotes, which YAML then needs"
        return f"a name that holds a space or a sign goes in backticks; write {mended}"

    def at_line(self, line: int, cause: str) -> RegistrationError:
        return RegistrationError(self.path, line, cause)


def read_blocks(text: str, path: str) -> Blocks:
    blocks = Blocks(path)
    if len(text) > limits.CHARACTERS:
        raise blocks.at_line(
            1, f"longer than {limits.CHARACTERS:,} characters; is it a registration?"
        )
    tokens = _tokens(text)
    reader = _Reader(blocks)
    for index, token in enumerate(tokens):
        line = token.map[0] + 1 if token.map else 1
        if token.type == "heading_open" and token.tag == "h1" and not blocks.title:
            blocks.title = tokens[index + 1].content
        elif opens_contract(token):
            reader.read(token.content, line + 1)
        else:
            _refuse_near_miss(token, blocks, line)
    if not blocks.sections:
        raise blocks.at_line(1, "no contract here; add a block that opens with ```yaml contract")
    return blocks


def prose_of(text: str) -> str:
    """A registration without its contract blocks."""
    lines = text.split("\n")
    for token in reversed(_tokens(text)):
        if token.map and opens_contract(token):
            del lines[slice(*token.map)]
    return "\n".join(lines)


def opens_contract(token: Token) -> bool:
    words = token.info.lower().split()
    return token.type == "fence" and words in (["yaml", "contract"], ["yml", "contract"])


def _tokens(text: str) -> list[Token]:
    return MarkdownIt("commonmark").disable("inline").parse(text)


def _refuse_near_miss(token: Token, blocks: Blocks, line: int) -> None:
    """A block that only nearly is a contract is refused: its rules would silently not count."""
    if token.type == "fence" and get_close_matches(
        "contract", token.info.lower().split(), cutoff=0.7
    ):
        raise blocks.at_line(line, f'"{token.info}" opens no contract; write ```yaml contract')
    plain = token.type == "fence" and token.info.strip().lower() in ("", "yaml", "yml")
    if plain and (section := _contract_key(token.content)):
        raise blocks.at_line(
            line,
            f'this block has "{section}:", but is no part of the contract, so it would not count; '
            "open it with ```yaml contract, or with ```yaml example if it is only an example",
        )
    if (
        token.type in ("html_block", "code_block")
        and "```yaml contract" in token.content
        and not token.content.lstrip().startswith("<!--")
    ):
        raise blocks.at_line(
            line, "Markdown does not see this contract block; unindent it, after an empty line"
        )


def _contract_key(source: str) -> str | None:
    """A key that shows some YAML to be meant for the contract, and not some other settings."""
    keys = re.findall(r"^(\w+) *:(?:\s|$)", textwrap.dedent(source), re.MULTILINE)
    telling = [key for key in keys if key in ("estimands", "gates", "verdicts")]
    if telling or {*SECTIONS, *TableSpec.model_fields}.issuperset(keys):
        return next((key for key in telling or keys if key in (*SECTIONS, *_ROW_RULES)), None)
    return None


def _not_yaml(line: str, problem: str | None) -> str:
    opening = line.partition(": ")[2].lstrip()[:1]
    if opening == "!":
        return NEGATED
    if opening in ("`", '"', "'"):
        return (
            f"this is not YAML ({problem}); put a value that starts with a quote or a backtick "
            "wholly in 'single quotes', as in '`Reaction Time` < 200'"
        )
    return (
        f"this is not YAML ({problem}); indent with spaces, close every bracket, and put a value "
        """that holds ": ", or a member[level] within a [list], in 'single quotes'"""
    )


class _Reader:
    def __init__(self, blocks: Blocks) -> None:
        self._blocks = blocks
        self._yaml = YAML(typ="safe", pure=True)
        self._first_line = self._values = 0
        self._source = ""

    def read(self, source: str, first_line: int) -> None:
        self._first_line, self._source = first_line, source
        try:
            root = self._yaml.compose(source.replace("\N{NO-BREAK SPACE}", " "))
            if root is not None and not isinstance(root, MappingNode):
                raise self._blocks.at_line(first_line, "a block holds sections, such as verdicts:")
            if root is not None:
                self._merge(root, self._blocks.sections, ())
        except RecursionError:
            raise self._too_deep() from None
        except MarkedYAMLError as error:
            number = error.problem_mark.line if error.problem_mark else 0
            line = "".join(source.splitlines()[number : number + 1])
            raise self._blocks.at_line(
                first_line + number, _not_yaml(line, error.problem)
            ) from None
        except (YAMLError, ValueError) as error:
            problem = str(error).splitlines()[0]
            raise self._blocks.at_line(first_line, f"this is not YAML ({problem})") from None

    def _merge(self, node: MappingNode, into: dict[str, Any], path: tuple[str, ...]) -> None:
        here = set()
        for key, value in node.value:
            line = self._first_line + key.start_mark.line
            if not isinstance(key, ScalarNode):
                raise self._blocks.at_line(line, "a name must be plain text; put it in quotes")
            name, inner = key.value, (*path, key.value)
            first = self._blocks.lines.setdefault(".".join(inner), line)
            held = into.get(name)
            continues = name not in here and (not path or path[0] in _DEEP_SECTIONS)
            if name not in into:
                into[name] = self._value(value, inner)
            elif continues and isinstance(held, dict) and isinstance(value, MappingNode):
                self._merge(value, held, inner)
            elif inner in (("exclusive",), ("primary",)) and isinstance(held, list):
                held += self._value(value, inner)
            else:
                raise self._blocks.at_line(
                    line, f'"{name}" is given twice (first on line {first}); rename or remove one'
                )
            here.add(name)

    def _value(self, node: Any, path: tuple[str, ...]) -> Any:
        self._values += 1
        if len(path) > limits.NESTING or self._values > limits.YAML_VALUES:
            raise self._too_deep()
        if isinstance(node, MappingNode):
            mapping: dict[str, Any] = {}
            self._merge(node, mapping, path)
            return mapping
        if isinstance(node, SequenceNode):
            items = [self._value(item, (*path, str(i))) for i, item in enumerate(node.value)]
            flat = path == ("exclusive",) and items and not isinstance(items[0], list)
            return [items] if flat else items
        self._blocks.texts[".".join(path)] = node.value
        if re.match("![^!]", self._source[node.start_mark.index : node.start_mark.index + 2]):
            self._blocks.tagged.append(self._first_line + node.start_mark.line)
        unclosed = not node.style and node.value.count("(") > node.value.count(")")
        if unclosed and path[0] in ("models", "robustness"):
            raise self._blocks.at_line(
                self._first_line + node.start_mark.line,
                f'a bracket is left open in "{node.value}"; close it or, if a comma cut it short '
                "inside { } or [ ], put the whole value in 'single quotes'",
            )
        kind = str(node.tag).rpartition(":")[2]
        if path == ("primary",):
            return [] if kind == "null" else [node.value]
        if kind == "null" and (path[0] in _TYPED_SECTIONS or not path[-1].isdigit()):
            return None
        if kind in ("int", "float", "bool") and path[0] in _TYPED_SECTIONS:
            return self._yaml.constructor.construct_object(node)
        return node.value

    def _too_deep(self) -> Refusal:
        return self._blocks.at_line(
            self._first_line,
            f"this YAML nests more than {limits.NESTING} deep, or holds more than "
            f"{limits.YAML_VALUES:,} values",
        )


MARK = "[OPEN QUESTION]"


def open_questions(text: str) -> list[tuple[int, str]]:
    """Each marked question, with its line."""
    lines = enumerate(text.split("\n"), start=1)
    return [
        (number, line.partition(MARK)[2].strip(" :*")) for number, line in lines if MARK in line
    ]


def refuse_open_questions(text: str, path: str) -> None:
    if questions := open_questions(text):
        listed = "".join(f"\n{path}:{line}: {question}" for line, question in questions)
        raise Refusal(f"answer each open question in the contract, then remove its line:{listed}")

"""The tokens and grammar of expressions: text to a tree, with no names looked up."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from beforehand.contract import limits
from beforehand.contract.errors import ContractError
from beforehand.contract.idioms import QUOTED, idiom_in

KEYWORDS = frozenset({"and", "or", "not", "in", "where", "within", "at", "true", "false"})
NAME = r"[^\W\d]\w*"
_TOKEN = re.compile(
    rf"""\s*(?:
      (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
    | (?P<name>{NAME}|`[^`]+`)
    | (?P<text>{QUOTED})
    | (?P<sign>\+/?[-−]|[<>=!]=|\*\*|[-−–+*×/^<>≤≥≠±%=(),.\[\]])
    | (?P<stray>\S))""",
    re.VERBOSE,
)
_SELECTION = re.compile(rf"\[((?:{QUOTED}|[^\]\"'“‘])*)\]")
_SELECTOR = re.compile(
    rf"\s*(?:(?P<column>`[^`]+`|[^=,\"'“‘]+)=\s*)?(?:(?P<quoted>{QUOTED})\s*|(?P<bare>[^,]+))(?:,|$)"
)
_SAME_SIGN = {"−": "-", "–": "-", "×": "*", "**": "^", "≤": "<=", "≥": ">=", "≠": "!="}


def unreadable(source: str, otherwise: str, *, formula: bool = False) -> ContractError:
    """The error for a text that cannot be parsed. It names any idiom of another program."""
    if idiom := idiom_in(source, formula=formula):
        return ContractError(f'cannot read "{idiom.text}" in "{source}"; {idiom.fix}')
    return ContractError(otherwise)


def lone_equals(source: str) -> ContractError:
    """The error for an `=` anywhere but in an argument that may be named."""
    return unreadable(source, f'unexpected "=" in "{source}"; to compare, write ==')


class Selector(NamedTuple):
    """One entry in the brackets of `x[arm=D, A]`."""

    column: str | None
    level: str


class Token(NamedTuple):
    kind: str
    """`number`, `name`, `text`, `end`, or the keyword or sign itself."""
    text: str
    start: int
    end: int
    selectors: tuple[Selector, ...] = ()


def tokenise(source: str) -> Iterator[Token]:
    """The tokens of an expression, closed by an `end` token."""
    position, previous = 0, ""
    while match := _TOKEN.match(source, position):
        kind = str(match.lastgroup)
        text, start, position = match[kind], match.start(kind), match.end()
        selectors: tuple[Selector, ...] = ()
        if kind == "stray":
            fix = "remove it, or put a name that holds it in `backticks`"
            fix = "close the quotation" if text in "\"'" else fix
            raise unreadable(source, f'unexpected "{text}" in "{source}"; {fix}')
        if kind == "sign" and text[0] == "+" and len(text) > 1:
            # After `within` this is ±; anywhere else it is a plus and then a minus.
            kind, position = ("±", position) if previous == "within" else ("+", start + 1)
        elif kind == "sign":
            kind = _SAME_SIGN.get(text, text)
        elif kind == "text":
            text = text[1:-1]
        elif kind == "name" and text.lower() in KEYWORDS:
            kind = text.lower()
        elif kind == "name":
            text = text.strip("`")
            if selection := _SELECTION.match(source, position):
                selectors, position = parse_selectors(selection[1], source), selection.end()
        yield Token(kind, text, start, position, selectors)
        previous = kind
    yield Token("end", "", len(source), len(source))


def parse_selectors(inside: str, source: str) -> tuple[Selector, ...]:
    """The entries between a name's brackets. `source` is for messages."""
    selectors, position = [], 0
    while match := _SELECTOR.match(inside, position):
        level = match["quoted"][1:-1] if match["quoted"] else match["bare"].strip()
        selectors.append(Selector(match["column"] and match["column"].strip().strip("`"), level))
        position = match.end()
    if not selectors or inside[position:].strip():
        raise ContractError(
            f'cannot read "[{inside}]" in "{source}"; write [level] or [column=level]'
        )
    return tuple(selectors)


COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
FUNCTIONS = ("sigmoid", "logit", "log", "exp", "abs", "sqrt")


class Node(NamedTuple):
    """One piece of an expression, with the text that it was written as.

    `kind` is `number`, `text`, `boolean`, `name` or `call`, which have a `value`; `at`, whose
    value is a level; `within`, on a subject and its two bounds; `if`; `=`, a call's argument
    whose name is the `value`; or an operator.
    """

    kind: str
    source: str
    operands: tuple[Node, ...] = ()
    value: str = ""
    table: str | None = None
    selectors: tuple[Selector, ...] = ()
    where: Node | None = None
    per: tuple[Node, ...] | None = None
    """The columns after `per` in a call, of which `per all` has none."""

    def walk(self) -> Iterator[Node]:
        """This node and all below it."""
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending.extend((*node.operands, node.where) if node.where else node.operands)
            pending.extend(node.per or ())


def parse_expression(source: str) -> Node:
    """The tree of one expression."""
    parser = _Parser(source)
    node = parser.expression()
    parser.expect("end")
    return node


def parse_list(source: str) -> tuple[Node, ...]:
    """The trees of expressions that commas divide."""
    parser = _Parser(source)
    nodes = parser.several()
    parser.expect("end")
    return nodes


class _Parser:
    """Recursive descent, one method for each strength of binding, weakest first."""

    def __init__(self, source: str) -> None:
        self.source = " ".join(source.splitlines()).strip()
        self.tokens = list(tokenise(self.source))
        self.position = 0
        self.depth = 0

    def take(self, *kinds: str) -> Token | None:
        token = self.tokens[self.position]
        if token.kind not in kinds:
            return None
        self.position += 1
        return token

    def is_word(self, word: str, position: int) -> bool:
        """Whether a token is `per`, `if` or the like. Elsewhere such a word can name a column."""
        token = self.tokens[position]
        return token.kind == "name" and self.source[token.start : token.end].lower() == word

    def take_word(self, word: str) -> bool:
        taken = self.is_word(word, self.position)
        self.position += taken
        return taken

    def expect(self, kind: str) -> Token:
        if token := self.take(kind):
            return token
        raise self.unexpected({"end": "the end", "number": "a number"}.get(kind, f'"{kind}"'))

    def unexpected(self, wanted: str) -> ContractError:
        token = self.tokens[self.position]
        if token.kind == "=":
            return lone_equals(self.source)
        if token.text.lower() in ("about", "approximately", "near", "around", "roughly"):
            return ContractError(f'"{token.text}" has no bound in "{self.source}"; write within ±B')
        actual = f'"{token.text}"' if token.kind != "end" else "nothing more"
        before, fix = self.tokens[max(self.position, 1) - 1], ""
        if token is not before and token.kind == before.kind == "name":
            fix = f"; put a name that holds spaces in backticks, as in `{before.text} {token.text}`"
        return unreadable(
            self.source, f'expected {wanted} but found {actual} in "{self.source}"{fix}'
        )

    def since(self, first: int) -> str:
        return self.source[self.tokens[first].start : self.tokens[self.position - 1].end]

    def nested(self, parse: Callable[[], Node]) -> Node:
        self.depth += 1
        if self.depth > limits.NESTING:
            raise ContractError(
                f"brackets nest more than {limits.NESTING} deep; name the inner parts"
            )
        node = parse()
        self.depth -= 1
        return node

    def several(self) -> tuple[Node, ...]:
        nodes = [self.expression()]
        while self.take(","):
            nodes.append(self.expression())
        return tuple(nodes)

    def arguments(self) -> tuple[Node, ...]:
        nodes: list[Node] = []
        while not nodes or self.take(","):
            first, name = self.position, self.tokens[self.position]
            named = name.kind == "name" and self.tokens[first + 1].kind == "="
            self.position += 2 * named
            node = self.expression()
            nodes.append(Node("=", self.since(first), (node,), name.text) if named else node)
        return tuple(nodes)

    def expression(self) -> Node:
        return self.nested(lambda: self.joined("or", lambda: self.joined("and", self.negation)))

    def joined(self, word: str, operand: Callable[[], Node]) -> Node:
        first, nodes = self.position, [operand()]
        while self.take(word):
            nodes.append(operand())
        return Node(word, self.since(first), tuple(nodes)) if len(nodes) > 1 else nodes[0]

    def negation(self) -> Node:
        first = self.position
        if self.take("not"):
            operand = self.nested(self.negation)
            return Node("not", self.since(first), (operand,))
        node = self.comparison()
        if self.take("at"):
            level = self.expect("number").text
            self.expect("%")
            return Node("at", self.since(first), (node,), level)
        return node

    def comparison(self) -> Node:
        first, left = self.position, self.sum()
        if self.take("within"):
            bounds = self.band()
            return Node("within", self.since(first), (left, *bounds))
        if word := self.take("in", "not"):
            if word.kind == "not":
                self.expect("in")
            choices = self.bracketed()
            node = Node("in", self.since(first), (left, *choices))
            return Node("not", node.source, (node,)) if word.kind == "not" else node
        links = []
        while sign := self.take(*COMPARISONS):
            right = self.sum()
            links.append(
                Node(sign.kind, f"{left.source} {sign.text} {right.source}", (left, right))
            )
            left = right
        if len(links) > 1:
            return Node("and", self.since(first), tuple(links))
        return links[0] if links else left

    def band(self) -> tuple[Node, ...]:
        if self.take("±"):
            half = self.product()
            return Node("neg", f"-{half.source}", (half,)), half
        if self.tokens[self.position].kind == "[" and len(bounds := self.bracketed()) == 2:
            return bounds
        raise ContractError(f'write within ±B or within [LOW, HIGH] in "{self.source}"')

    def bracketed(self) -> tuple[Node, ...]:
        self.expect("[")
        nodes = self.several()
        self.expect("]")
        return nodes

    def sum(self) -> Node:
        return self.from_the_left(("+", "-"), self.product)

    def product(self) -> Node:
        return self.from_the_left(("*", "/"), self.signed)

    def from_the_left(self, signs: tuple[str, ...], operand: Callable[[], Node]) -> Node:
        first, node, length = self.position, operand(), 0
        while sign := self.take(*signs):
            if (length := length + 1) > limits.EXPRESSION_DEPTH:
                raise ContractError(
                    f"more than {limits.EXPRESSION_DEPTH} operations in a row; use mean()"
                )
            right = operand()
            node = Node(sign.kind, self.since(first), (node, right))
        return node

    def signed(self) -> Node:
        first = self.position
        if sign := self.take("-", "+"):
            operand = self.nested(self.signed)
            return Node("neg", self.since(first), (operand,)) if sign.kind == "-" else operand
        base = self.atom()
        if not self.take("^"):
            return base
        exponent = self.nested(self.signed)
        return Node("^", self.since(first), (base, exponent))

    def conditional(self) -> Node:
        first, parts = self.position, []
        for word in ("if", "then", "else"):
            if not self.take_word(word):
                raise self.unexpected(f'"{word}", as in if C then A else B,')
            parts.append(self.expression())
        return Node("if", self.since(first), tuple(parts))

    def groups(self) -> tuple[Node, ...] | None:
        if not self.take_word("per"):
            return None
        nodes = () if self.take_word("all") else self.several()
        if self.tokens[self.position].kind == "where" or any(n.kind != "name" for n in nodes):
            raise ContractError(
                f'only columns may follow "per" in "{self.source}"; put it last, as in '
                "quantile(rt, 0.9 where correct per participant)"
            )
        return nodes

    def atom(self) -> Node:
        first = self.position
        if token := self.take("number", "text"):
            if token.kind == "number" and math.isinf(float(token.text)):
                raise ContractError(f"{token.text} is too large to be a number")
            return Node(token.kind, self.since(first), value=token.text)
        if token := self.take("true", "false"):
            return Node("boolean", token.text, value=token.kind)
        if self.take("("):
            node = self.expression()
            self.expect(")")
            return node._replace(source=self.since(first))
        if self.is_word("if", first) and (
            self.tokens[first + 1].kind == "name"
            or any(self.is_word("then", later) for later in range(first, len(self.tokens)))
        ):
            return self.conditional()
        if not (name := self.take("name")):
            raise self.unexpected("a name, a number or a bracket")
        if self.take("."):
            column = self.expect("name")
            return Node("name", self.since(first), value=column.text, table=name.text)
        if name.selectors or not self.take("("):
            return Node("name", self.since(first), value=name.text, selectors=name.selectors)
        start, arguments = self.position, self.arguments()
        where = self.expression() if self.take("where") else None
        while where and self.take(","):  # each argument has its own rows, as in d(x where a, …)
            own = Node("where", self.since(start).rstrip(" ,"), arguments[-1:], where=where)
            start, arguments = self.position, (*arguments[:-1], own, self.expression())
            where = self.expression() if self.take("where") else None
        per = self.groups()
        self.expect(")")
        return Node("call", self.since(first), arguments, name.text.lower(), where=where, per=per)

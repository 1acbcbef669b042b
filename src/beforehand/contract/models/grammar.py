"""The grammar of model formulas, as in lme4: text to terms, with no names looked up.

A variable stays the text that it was written as, such as `log(dose)`.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple, TypeAlias

from beforehand.contract import limits
from beforehand.contract.errors import ContractError
from beforehand.contract.idioms import QUOTED
from beforehand.contract.syntax import unreadable

DOTTED_NAME = r"[^\W\d][\w.]*"
_TOKEN = re.compile(
    rf"""\s*(?:
      (?P<number>[0-9]+\.?[0-9]*)
    | (?P<variable>{DOTTED_NAME}|`[^`]+`|{QUOTED})
    | (?P<sign>%in%|\|\||\*\*|\S))""",
    re.VERBOSE,
)
_SAME_SIGN = {"−": "-", "–": "-", "×": "*", "**": "^", "∼": "~"}
_FIXES = {
    ".": "list the columns that it stands for",
    "|": "put a random term in brackets of its own, as in + (1 | GROUP); for a fixed effect of "
    "each group write + factor(GROUP); for instruments use a model with a script",
    "||": "put each random term in brackets of its own, as in + (1 + x || participant)",
    "$": "name the column alone",
    ",": "give the formula alone, and family or where as keys beside it",
    "~": "a formula has one ~",
    "variable": "join terms with +, and put a name that holds spaces in `backticks`",
}

_COVARIANCES = re.compile(r"us|unstr|csh?|ar1h?|toeph?|adh?|diag|cor(AR1|CAR1|ARMA|Symm|CompSymm)")
"""Structures of covariance, as mmrm, glmmTMB, brms and nlme name them."""

Product: TypeAlias = tuple[str, ...]
"""The variables of one term. The intercept has none."""


class WrittenRandom(NamedTuple):
    """`(terms | groups)`, for one grouping. `correlated` is false after `||`."""

    terms: list[Product]
    groups: Product
    correlated: bool


class WrittenFormula(NamedTuple):
    outcome: str
    terms: list[Product]
    """Lowest order first, as R sorts them."""
    random: list[WrittenRandom]


def parse_formula(source: str) -> WrittenFormula:
    """Expand a formula's `*`, `/`, `^` and `-` as R does (Wilkinson and Rogers 1973)."""
    if len(source) > limits.FORMULA_CHARACTERS:
        raise ContractError(
            f"a formula may have {limits.FORMULA_CHARACTERS:,} characters; use define for its parts"
        )
    return _FormulaParser(" ".join(source.split())).formula()


def spelling(variable: str) -> str:
    """A variable's text without the spaces and backticks that make no difference."""
    return re.sub(rf"({QUOTED})|`([^`]*)`|\s", lambda match: match[1] or match[2] or "", variable)


class _Token(NamedTuple):
    kind: str
    text: str
    start: int
    end: int


def _tokens(source: str) -> Iterator[_Token]:
    position = 0
    while match := _TOKEN.match(source, position):
        kind, position = str(match.lastgroup), match.end()
        text = match[kind]
        kind = _SAME_SIGN.get(text, text) if kind == "sign" else kind
        yield _Token(kind, text, position - len(text), position)
    yield _Token("end", "", len(source), len(source))


class _FormulaParser:
    """Recursive descent, one method for each strength of binding, weakest first."""

    def __init__(self, source: str) -> None:
        self.source, self.tokens = source, list(_tokens(source))
        self.position = self.depth = 0
        self.variables: dict[str, str] = {}
        """Each variable as it was first written, by its spelling."""

    def take(self, *kinds: str) -> _Token | None:
        token = self.tokens[self.position]
        self.position += token.kind in kinds
        return token if token.kind in kinds else None

    def expect(self, kind: str, wanted: str) -> _Token:
        if token := self.take(kind):
            return token
        token = self.tokens[self.position]
        seen = "nothing more" if token.kind == "end" else f'"{token.text}"'
        fix = _FIXES.get(token.kind, "put arithmetic and conditions inside I(), as in I(x > 3)")
        message = f'expected {wanted} but found {seen} in "{self.source}"'
        raise unreadable(self.source, message + f"; {fix}" * (token.kind != "end"), formula=True)

    def formula(self) -> WrittenFormula:
        tilde = next((at for at, token in enumerate(self.tokens) if token.kind == "~"), 0)
        if not tilde:
            raise ContractError(
                f'write "{self.source}" as OUTCOME ~ PREDICTORS, as in post ~ group + pre'
            )
        outcome = [token.kind for token in self.tokens[:tilde]]
        if outcome[:2] == ["variable", "("] and outcome.count("(") > outcome.count(")"):
            call = self.tokens[0].text
            raise ContractError(f"give the formula alone, without {call}( and its arguments")
        if outcome[-1] == "=" or "|" in outcome:
            message = f'the outcome of "{self.source}" must be a column, or an expression'
            raise unreadable(self.source, message, formula=True)
        self.position = tilde + 1
        random: list[WrittenRandom] = []
        terms = self.with_intercept(random)
        self.expect("end", "+ or the end")
        return WrittenFormula(self.source[: self.tokens[tilde].start].strip(), terms, random)

    def with_intercept(self, random: list[WrittenRandom] | None) -> list[Product]:
        return sorted(self.sum([()], random, intercept=True), key=len)

    def sum(
        self, terms: list[Product], random: list[WrittenRandom] | None, *, intercept: bool
    ) -> list[Product]:
        """`random` collects the random terms, where they may stand."""
        adding = not self.take("-")
        self.take("+")
        while True:
            products: list[Product] = []
            if intercept and self.tokens[self.position].text in ("0", "1"):
                products, adding = [()], adding == (self.expect("number", "").text == "1")
            elif random is not None and adding and self.opens_random_term():
                random += self.random_term()
            else:
                products = self.product()
            terms = (
                _distinct([*terms, *products])
                if adding
                else [t for t in terms if t not in products]
            )
            if not (sign := self.take("+", "-")):
                return terms
            adding = sign.kind == "+" and not self.take("-")

    def product(self) -> list[Product]:
        terms = self.interaction()
        while sign := self.take("*", "/", "%in%"):
            right = self.interaction()
            if sign.kind == "*":
                terms = _distinct([*terms, *right, *self.crossed(terms, right)])
            elif sign.kind == "/":
                terms = _distinct([*terms, *self.crossed([sum(terms, ())], right)])
            else:
                raise ContractError(f'write b %in% a as a:b, or a + a:b as a/b, in "{self.source}"')
        return terms

    def interaction(self) -> list[Product]:
        terms = self.power()
        while self.take(":"):
            terms = self.crossed(terms, self.power())
        return terms

    def power(self) -> list[Product]:
        terms = base = self.atom()
        if self.take("^"):
            order = self.expect("number", "a whole number").text
            if len(base) == 1 or not order.isdigit() or int(order) < 1:
                raise ContractError(
                    "in a formula ^ crosses terms, as in (a + b + c)^2; for a power, write "
                    f"I({base[0][0] if base else 'x'}^{order})"
                )
            for _ in range(1, min(int(order), len(base))):
                terms = _distinct([*terms, *self.crossed(terms, base)])
        return terms

    def atom(self) -> list[Product]:
        if self.opens_random_term():
            raise ContractError(
                f'a random term can only be added to the rest of "{self.source}"; write + before it'
            )
        if self.take("("):
            self.depth += 1
            if self.depth > limits.NESTING:
                raise ContractError(f"brackets nest more than {limits.NESTING} deep")
            terms = self.sum([], None, intercept=False)
            self.expect(")", '")"')
            self.depth -= 1
            return terms
        first = last = self.expect("variable", "a column")
        if self.tokens[self.position].kind == "(":
            *_, (closing, _) = self.inside_brackets()
            last, self.position = self.tokens[closing], closing + 1
        text = self.source[first.start : last.end]
        if _COVARIANCES.fullmatch(first.text) and last is not first:
            raise ContractError(
                f'"{text}" is a structure of covariance, which no formula here has; fit it in a '
                "model with a script, as the manual's recipe for mmrm does, or use random effects, "
                "as in (1 + TIME | UNIT)"
            )
        return [(self.variables.setdefault(spelling(text), text),)]

    def inside_brackets(self) -> Iterator[tuple[int, int]]:
        """The position and depth of each token from the next bracket to the one that closes it."""
        depth = 0
        for position in range(self.position, len(self.tokens)):
            depth += {"(": 1, ")": -1}.get(self.tokens[position].kind, 0)
            yield position, depth
            if not depth:
                return
        raise ContractError(f'a bracket is left open in "{self.source}"; close it')

    def opens_random_term(self) -> bool:
        return self.tokens[self.position].kind == "(" and any(
            depth == 1 and self.tokens[at].kind in ("|", "||")
            for at, depth in self.inside_brackets()
        )

    def random_term(self) -> list[WrittenRandom]:
        self.take("(")
        terms = self.with_intercept(None)
        correlated = not self.take("||") and bool(self.expect("|", '"|"'))
        groupings = self.product()
        if self.take("+") or any(set(outer) - set(inner) for outer, inner in pairwise(groupings)):
            raise ContractError(
                "give each crossed grouping a random term of its own, as in (1 | a) + (1 | b), "
                f'in "{self.source}"'
            )
        self.expect(")", '")"')
        if not terms or not groupings:
            raise ContractError(f'a random term is empty in "{self.source}"; write (1 | GROUP)')
        return [WrittenRandom(terms, groups, correlated) for groups in groupings]

    def crossed(self, left: list[Product], right: list[Product]) -> list[Product]:
        """Each term of one side with each of the other. Variables keep the order first written."""
        order = {text: place for place, text in enumerate(self.variables.values())}
        pairs = ({*one, *other} for one in left for other in right)
        return _distinct(tuple(sorted(pair, key=order.__getitem__)) for pair in pairs)


def _distinct(terms: Iterable[Product]) -> list[Product]:
    kept: dict[Product, None] = {}
    for term in terms:
        kept[term] = None
        if len(kept) > limits.FORMULA_TERMS:
            raise ContractError(
                f"this formula expands to more than {limits.FORMULA_TERMS} terms; leave out the "
                "highest interactions, as in (a + b + c)^2"
            )
    return list(kept)

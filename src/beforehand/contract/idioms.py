"""What users of R, Stata and SPSS write, and what a contract has in its place.

These are looked up only once something has been refused, to name the cause. None is accepted.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from beforehand.errors import suggest

QUOTED = r"\"[^\"]*\"|'[^']*'|“[^”]*”|‘[^’]*’"
_CLOSEST = 0.75  # at difflib's usual 0.6, `round` is taken for `count` and `lag` for `log`
_LONGEST = 2000  # some patterns take quadratic time

_TWO_GROUPS = '(y where group == "a", y where group == "b")'
_T_TEST = (
    'register the difference, as in mean(y where group == "a") - mean(y where group == "b"), or '
    "mean(after - before) for pairs; method: t under interval makes its test the t test"
)
_MODEL = "put a formula under models, as in fit: y ~ group + x, and name fit[x] or fit[group=LEVEL]"
_ANOVA = "put a formula under models, as in fit: y ~ a * b; the verdict fit[a] != 0 is its F test"
_COEFFICIENT = "name a model's coefficient in brackets, as in fit[x] or fit[group=LEVEL]"
_P_VALUE = (
    "a verdict is judged on an interval, so write X > 0 for a direction, or X != 0 for either; "
    "at the default level of 0.95, that is p < .05, two-sided"
)
_LEVEL = "give the confidence level under interval, as in level: 0.95 for a two-sided alpha of .05"
_ONE_SIDED = "write the verdict as X > 0 at 90%, which is one-sided at an alpha of .05"
_EMPTY = "write empty(X), or not empty(X)"
_WHERE = 'pick rows inside the term, as in mean(y where group == "a")'
_CHOICES = 'write X in ["a", "b"]'
_RANGE = "write LOW <= X <= HIGH"
_UNIT = "name the column of independent units under data, as in unit: participant"
_SCRIPT = "a model with a script can give it"
_Z_SCORE = "(X - mean(X per all)) / sd(X per all)"
_ROBUST = "errors are robust by default, and allow for the clusters that unit, under data, names"

# By the kind of word, or by the key that it is the value of. A pattern must match all of it.
_WORDS: dict[str, dict[str, str]] = {
    "function": {
        r"(pairwise.?|welch.?)?t.?test(.?ind|.?rel)?": _T_TEST,
        r"diff(erence)?|mean.?diff": "subtract one term from another, as in mean(a) - mean(b)",
        r"cor(.test)?|pearsonr?|pwcorr|correlat\w+": "write corr(X, Y), or spearman(X, Y)",
        r"wilcox\w*(.test)?|mann.?whitney\w*|ranksum|signrank": (
            f"write shift{_TWO_GROUPS} for two groups, or pseudomedian(after - before) for pairs"
        ),
        r"chi.?(2|sq\w*)(.test)?|cramers?.?v|table|crosstabs?": "write association(A, B)",
        r"fisher.?(test|exact)": f"write odds_ratio{_TWO_GROUPS}",
        r"cohens?.?d|hedges.?g|esize|smd": f"write d{_TWO_GROUPS}",
        r"cronbach\w*(.alpha)?": "write alpha(A, B, …)",
        r"prop(ortion)?(.test)?|percent(age)?|binom.test": "write mean(CONDITION), which is a rate",
        r"var(iance)?": "write sd(X) * sd(X)",
        r"std(ev)?|std.?dev": "write sd(X)",
        r"sem?|std.?err(or)?|ci|confint": "name the estimate alone, since each gets its interval",
        r"n|nrow|length": "the report counts rows and units; in a row, write count(X per COLUMN)",
        r"aov|anova|ancova|ez.?anova|oneway|unianova": _ANOVA,
        r"g?lm|g?lmer?|coxph|regress|ols|mixed": _MODEL,
        r"coef|fixef|summary": _COEFFICIENT,
        r"predict|emmeans|margins": 'write predicted(fit, group = "a")',
        r"tost\w*": "write the verdict as X within ±B at 90%",
        r"is.?na|is.?null|missing|mi|sysmis|complete.cases|na.omit": _EMPTY,
        r"if.?else|cond|case.?when|recode": "write if C then A else B",
        r"inlist|any": _CHOICES,
        r"inrange|between|range": _RANGE,
        r"row.?means?|mean\.\d+": "write average(A, B, …)",
        r"row.?(sums?|total)": "write A + B + …",
        r"(np|numpy|math)\.\w+": "write the function's name alone, as in log(X)",
        r"ln": "write log(X), which is the natural logarithm",
        r"log10|lg10": "write log(X) / log(10)",
        r"log2": "write log(X) / log(2)",
        r"scale|z.?score|standardi[sz]e": f"write {_Z_SCORE}",
        r"as.(numeric|integer|factor|logical)|factor": "give the column its type under columns",
        r"lag|lead|round|floor|ceiling|rank|cumsum": "make that column in your file",
    },
    "column": {
        r"na|nan|null|none": _EMPTY,
        r"(?-i:T|F)": "write true or false",
        r"(i|ib\d+|c)\.\w+": "name the column alone; one with levels is a factor, as is factor(X)",
    },
    "estimand": {r"p([._]?val(ue)?)?|sig": _P_VALUE, r"_b|b|beta|coef": _COEFFICIENT},
    "column type": {
        r"numeric|double|float|real|continuous|scale|decimal": "write number",
        r"int|long|byte|count": "write integer",
        r"str(ing|\d*)|character|chr|date(time)?|id": "write text",
        r"logical|bool|binary|dummy": "write boolean",
        r"factor|categor\w+|nominal|ordinal|ordered|likert|c\(.*": "list its levels, as in [a, b]",
    },
    "section": {
        r"hypothes[ie]s|predictions|tests": "write verdicts",
        r"variables|columns|exclu(de|sions?)|n|unit": "describe the table's rows under data",
        r"generate|gen|compute|mutate|derived?": "write define",
        r"outcomes?|effects?|contrasts?": "write estimands",
        r"alpha|significance|confidence": _LEVEL,
    },
    "key of tables": {
        r"id|subjects?|participants?|cluster": _UNIT,
        r"variables|vars": "write columns",
        r"between|groups?|conditions?|by": "write strata, for groups of different units",
        r"within|repeated": "list the unit and the repeated columns under key",
        r"filter|subset|drop": "write exclude, with a name for each rule",
        r"sample.?size|size": "write n",
        r"file|path": "name no file here, but give it to `add` once the study is frozen",
    },
    "key of models": {
        r"cluster|id|groups": _UNIT,
        r"vce|vcov|robust": _ROBUST,
        r"random": "add it to the formula, as in + (1 | participant)",
        r"subset|if|filter": "write where",
        r"data": "remove it, since the formula's columns say which table it reads",
        r"link": "remove it, since each family has its usual link",
        r"reml|method": "remove it; a linear mixed model is fitted by REML",
    },
    "key of interval": {
        r"alpha|conf.level|confidence": _LEVEL,
        r"alternative|tails?|sided|sides": _ONE_SIDED,
        r"correction|p.adjust(.method)?": "write adjust",
        r"reps|r|b|n.?boot": "write resamples",
    },
    "level": {r".*": _LEVEL},
    "method": {r"welch|student|t.test|paired": "write t, which follows the design"},
    "missing": {r"listwise|complete.cases?": "drop_unit drops each unit that has any gap"},
    "errors": {r"[hc][cr]\d|cluster.*|sandwich": _ROBUST},
    "family": {
        r"\w+ ?\(.*": "name the family alone, since each has its usual link",
        "probit|gamma|beta|multinomial|zero.*|quasi.*|tobit|weibull": _SCRIPT,
    },
    "columns": {r".*": "give each its type, as in {score: number, group: [a, b]}"},
    "data": {r".*": "list its columns here, and give the file to `add` once the study is frozen"},
}

# What cannot be read, the most telling first. A pattern may match any part outside of quotes.
_IN_EXPRESSIONS = {
    r"^t-?test\b": _T_TEST,
    r"^(anova|oneway|unianova)\b(?= \w+ \w)": _ANOVA,
    r"^(reg|regress|regression|logistic|mixed|xtreg)\b(?= [\w/]+ \w)": _MODEL,
    r"^(drop|keep|select) if\b": "write the condition alone; under exclude, it names what to drop",
    r"\bna\.rm\b": "remove it; missing, under data, says what becomes of empty cells",
    r"\b(significant(ly)?|p ?[<≤=] ?0?\.\d+)": _P_VALUE,
    r"~=|<>|\bne\b": "write !=",
    r"=<|\ble\b": "write <=",
    r"=>|\bge\b": "write >=",
    r"\b(gt|lt|eq)\b": "write >, < or ==",
    r"%in%|\bin ?c?\(": _CHOICES,
    r"(?<=\w )between(?= [-\d])": _RANGE,
    r"(?<=\w )(to|thru)(?= \w)": "list each column, as in average(q1, q2, q3)",
    r"[=!<>]=? ?\.(?!\d)|\bis (not )?(na|null|missing)\b": _EMPTY,
    r"(?<=[\w)] )if\b(?!.*\bthen\b)": _WHERE,
    r"(?<=[\w)] )by\b": "put it after the name, as in score by group: mean(y)",
    r"(?<=\d) ?(sds?|standard deviations?)\b": (
        f"say of what: {_Z_SCORE} in a row, or d{_TWO_GROUPS} for an effect"
    ),
    r"(?<!at )(?<![\d.])[\d.]+ ?%(?!%)": "write a share as a number, as in 0.05",
    r"(?<=[<>=] )-?\d+,\d+": "write a number with a decimal point, and with no comma",
    r"\$": "name a column alone, and a model's coefficient as in fit[x]",
    r"(?<=[\w)]) ?~(?= ?[^\W\d])": _MODEL,
    r"[~≈]": "give it a bound: within ±B",
    r"&+": "write and",
    r"\|+": "write or; to pick a term's rows, write where",
    r"!(?!=)": "write not",
}
_IN_FORMULAS = {
    r"=~": f"{_SCRIPT}, as with lavaan",
    r"#+": "write a * b for an interaction with its main effects, and a:b for it alone",
    r"(?<=\w )if\b(?!.*\bthen\b)": "give the condition as where: beside the formula",
    r", ?(robust|vce|cluster)\b": f"remove it; {_ROBUST}",
    r"^[^~]*\|": "give weights or se as keys beside the formula, and counts as cbind(k, n - k)",
}


class Idiom(NamedTuple):
    text: str
    fix: str


def advice(kind: str, word: str) -> str | None:
    """What to write for a word that another program would know."""
    fixes = _WORDS.get(kind, {}).items()
    return next((fix for known, fix in fixes if re.fullmatch(known, word, re.IGNORECASE)), None)


def fix_for(kind: str, word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown word. A slip in one's own name comes first."""
    names = list(known)
    is_slip = word.casefold() in map(str.casefold, names)
    return (not is_slip and advice(kind, word)) or suggest(word, names)


def unknown_function(name: str, known: Iterable[str]) -> str:
    return advice("function", name) or suggest(name, known, cutoff=_CLOSEST)


def idiom_in(source: str, *, formula: bool = False) -> Idiom | None:
    """The part of an unreadable expression, or formula, that is another program's."""
    code = re.sub(rf"{QUOTED}|`[^`]*`", "_", source[:_LONGEST])
    calls = () if formula else re.findall(r"(?<![\w.])([^\W\d][\w.]*)\(", code)
    for name in calls:
        if fix := advice("function", name):
            return Idiom(name, fix)
    for pattern, fix in (_IN_FORMULAS if formula else _IN_EXPRESSIONS).items():
        if match := re.search(pattern, code, re.IGNORECASE):
            return Idiom(match[0].strip(), fix)
    return None


def with_backticks(source: str, names: Iterable[str]) -> str:
    """Put these names in backticks, wherever they stand bare or in quotes."""
    choices = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    pattern = rf"(?<![\w.])([\"']?)({choices})\1(?!\w)|{QUOTED}|`[^`]*`|\[[^\]]*\]"
    if not choices or len(source) > _LONGEST:
        return source
    return re.sub(pattern, lambda match: f"`{match[2]}`" if match[2] else match[0], source)

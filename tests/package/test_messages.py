"""Messages name an option or a command as their reader would type it."""

import ast
import inspect
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

import pytest

import beforehand
from beforehand import Study
from beforehand.calls import Blank, argument, call, called_from
from beforehand.cli.arguments import build_parser

SOURCE = Path(beforehand.__file__).parent
METHODS = {name: each for name, each in vars(Study).items() if inspect.isfunction(each)}
FLAGS = set(re.findall(r'"(--[a-z-]+)"', (SOURCE / "cli" / "arguments.py").read_text("utf-8")))
SHELL = re.compile(rf"(?<![\w-])({'|'.join(FLAGS)})(?![\w:-])|\bbeforehand ({'|'.join(METHODS)})\b")
# A page is read by people who never called anything, and `ledger/git.py` has git's own flags.
NOT_MESSAGES = ("cli/", "calls.py", "ledger/git.py", "report/sections/", "report/exports/")


def nodes() -> Iterator[tuple[str, ast.AST]]:
    """Every node of the source, but for its docstrings."""
    for path in SOURCE.rglob("*.py"):
        found = list(ast.walk(ast.parse(path.read_text("utf-8"))))
        statements = (node.value for node in found if isinstance(node, ast.Expr))
        docstrings = {each for each in statements if isinstance(each, ast.Constant)}
        name = path.relative_to(SOURCE).as_posix()
        yield from ((name, node) for node in found if node not in docstrings)


def test_no_message_spells_out_a_flag_or_a_shell_command_or_names_an_unknown_argument() -> None:
    known = {name for each in METHODS.values() for name in inspect.signature(each).parameters}
    spelt, named = [], set()
    for name, node in nodes():
        match node:
            case ast.Constant(str(text)) if not name.startswith(NOT_MESSAGES):
                spelt += [f"{name}: {text}"] * bool(SHELL.search(text))
            case ast.Call(ast.Name("argument"), [ast.Constant(str(first)), *_]):
                named.add(first)
            case ast.Call(ast.Name("call" | "arguments"), _, keywords):
                named.update(each.arg for each in keywords if each.arg)
    assert not spelt, "write these with beforehand.calls"
    assert "rows" in named
    assert named <= known
    with called_from("shell"):
        assert set(map(argument, named)) <= FLAGS


@pytest.mark.parametrize(
    ("method", "values", "named", "in_python", "in_shell"),
    [
        ("freeze", (), {}, "study.freeze()", "freeze sleep"),
        ("status", (), {}, "study.status()", "status"),
        ("pilot", (), {}, "study.pilot()", "run sleep --pilot"),
        ("amend", (), {"reason": "…"}, 'study.amend(reason="…")', 'amend sleep --reason "…"'),
        (
            "add",
            (Blank.FILE,),
            {"constants": {"id": "{file}"}, "pilot": True},
            'study.add(FILE, constants={"id": "{file}"}, pilot=True)',
            'add sleep FILE --set "id={file}" --pilot',
        ),
        (
            "power",
            (),
            {"effects": {"mean(x)": 0.5, "gain": 1}, "sd": 1},
            'study.power(effects={"mean(x)": 0.5, "gain": 1}, sd=1)',
            'power sleep --effect "mean(x)=0.5" --effect gain=1 --sd 1',
        ),
        ("add", ('$(a) "b"',), {}, r'study.add("$(a) \"b\"")', "add sleep '$(a) \"b\"'"),
    ],
)
def test_a_call_is_written_as_its_caller_would_type_it(method, values, named, in_python, in_shell):
    with called_from("shell"):
        assert call(method, "sleep", *values, **named) == f"beforehand {in_shell}"
    assert call(method, "sleep", *values, **named) == in_python
    build_parser().parse_args(shlex.split(in_shell))
    inspect.signature(METHODS[method]).bind(None, *values, **named)

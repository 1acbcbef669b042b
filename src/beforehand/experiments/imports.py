"""Finds the files that make up some code, by following its imports without running it."""

import ast
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

_LITTER = re.compile(
    r"(^|/)(__pycache__|\.ipynb_checkpoints|__MACOSX|\.DS_Store|Thumbs\.db|desktop\.ini"
    r"|(\._|~\$|\.~lock\.)[^/]*|\.[^/]*\.sw[op]|[^/]*~)(/|$)",
    re.IGNORECASE,
)


def is_litter(label: str) -> bool:
    """Whether a file, by its path with `/`, is one that a system or an editor leaves unasked."""
    return bool(_LITTER.search(label))


def with_imports(files: Iterable[Path], top: Path, within: Iterable[Path]) -> list[Path]:
    """List the files, and every module in the folders `within` that they import, even indirectly.

    A module is looked for in each folder from the importing file's own up to `top`.
    """
    pending, folders, found = list(files), tuple(within), set[Path]()
    while pending:
        path = pending.pop()
        if path not in found and path.is_file():
            found.add(path)
            modules = filter(Path.is_file, set(_imported(path, top)) - found)
            pending += (m for m in modules if any(map(m.is_relative_to, folders)))
    return sorted(found)


def _imported(path: Path, top: Path) -> Iterator[Path]:
    folders = {top, *(folder for folder in path.parents if folder.is_relative_to(top))}
    for name in _imported_names(path.read_bytes()) if path.suffix == ".py" else ():
        for folder in folders:
            yield from module_files(folder, name)


@lru_cache(maxsize=512)
def _imported_names(source: bytes) -> frozenset[str]:
    names = set[str]()
    with suppress(SyntaxError, ValueError):  # running it will say what is wrong
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import | ast.ImportFrom):
                package = getattr(node, "module", None)
                names.update(f"{package}.{a.name}" if package else a.name for a in node.names)
    return frozenset(names)


def module_files(folder: Path, dotted: str) -> Iterator[Path]:
    """Yield the files that importing a name from a folder could run."""
    for part in dotted.split("."):
        if part.isidentifier():
            yield folder / f"{part}.py"
            if not (folder := folder / part).is_dir():
                return
            yield folder / "__init__.py"

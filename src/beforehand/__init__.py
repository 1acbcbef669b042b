"""Register a study before its data exist, then let the registration judge them."""

import sys
from typing import TYPE_CHECKING, Any

from beforehand.errors import Refusal
from beforehand.version import __version__ as __version__

__all__ = ["Refusal", "Result", "Study", "allow_bundle", "demo", "status", "verify_bundle"]

if TYPE_CHECKING:
    from beforehand.result import Result
    from beforehand.study.demo import demo
    from beforehand.study.review.status import status
    from beforehand.study.share.verify import allow_bundle, verify_bundle
    from beforehand.study.study import Study
else:

    def __getattr__(name: str) -> object:
        """Import a name when it is first used, so that the command starts quickly."""
        match name:
            case "Result":
                from beforehand import result as home
            case "Study":
                from beforehand.study import study as home
            case "demo":
                from beforehand.study import demo as home
            case "status":
                from beforehand.study.review import status as home
            case "allow_bundle" | "verify_bundle":
                from beforehand.study.share import verify as home
            case _:
                raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(home, name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def _teach_notebook(shell: Any) -> None:
    """Tell IPython how to show our values, which cannot import the words that describe them."""

    def as_html(value: object) -> str | None:
        from beforehand import notebook

        return notebook.as_html(value)

    def as_text(value: object, printer: Any, cycle: bool) -> None:
        """IPython would otherwise store every field in the notebook, beside the HTML."""
        from beforehand import notebook

        printer.text(notebook.as_text(value) or repr(value))

    for kind, show in (("text/html", as_html), ("text/plain", as_text)):
        for base in ("beforehand.values.Value", "beforehand.values.Worded"):
            shell.display_formatter.formatters[kind].for_type(base, show)


if "IPython" in sys.modules and (_shell := sys.modules["IPython"].get_ipython()):
    _teach_notebook(_shell)

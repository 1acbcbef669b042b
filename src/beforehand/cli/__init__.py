"""Arguments in, text out."""

import atexit
import gc
import io
import json
import os
import sys
from collections.abc import Sequence

from beforehand.calls import called_from
from beforehand.cli.arguments import build_parser
from beforehand.errors import Refusal

REFUSED = 2
INTERRUPTED = 130


def _tune_the_process() -> None:
    atexit.register(gc.freeze)  # Python's last collection would be a sixth of a light command
    gc.set_threshold(20_000)  # at the usual 700, collecting is a fifth of importing Transformers
    for stream in (sys.stdout, sys.stderr):  # a pipe on Windows would lose a minus sign
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and give its exit status."""
    options = build_parser().parse_args(argv)
    _tune_the_process()

    from beforehand.cli import commands
    from beforehand.progress import never_silent
    from beforehand.text import printable_lines

    try:
        with called_from("shell"), never_silent():
            reply: commands.Response = getattr(commands, options.verb)(options)
    except (Refusal, OSError) as error:
        said = str(error)
        if isinstance(error, OSError) and error.filename:
            said = f"cannot use {error.filename}: {error.strerror}"
        print(printable_lines(said), file=sys.stderr)
        return REFUSED
    except KeyboardInterrupt:
        print("\nStopped. What was finished is kept; the same command goes on.", file=sys.stderr)
        return INTERRUPTED
    text = json.dumps(reply.document(), indent=1) if options.json else printable_lines(reply.text)
    try:
        print(text, flush=True)
    except BrokenPipeError:
        # A reader such as `head` has had enough. Python would flush again, and fail, on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 1 if reply.found_something else 0

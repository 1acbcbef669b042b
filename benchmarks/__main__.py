"""Run the benchmarks, print each row, and write them all as JSON."""

import json
import os
import platform
import traceback
from argparse import ArgumentParser
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path

BENCHMARKS = (
    "commands",
    "exclusions",
    "resampling",
    "posterior",
    "mixed_model",
    "power",
    "memory",
    "study",
    "generation",
    "lora",
    "objectives",
)
ON_REQUEST = {
    "study:mission": "takes about 40 processor minutes",
    "study:demo": "takes about 20",
    "study:device": "needs a GPU",
    "device": "needs a GPU",
    "served": "needs llama.cpp's llama-server",
}


def rows_of(name: str) -> list[dict[str, object]]:
    rows, (module, *case) = [], name.split(":")
    for result in import_module(f"benchmarks.{module}").races(*case):
        rows.append(result.row())
        print(json.dumps(rows[-1], ensure_ascii=False), flush=True)
    return rows


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks", description=__doc__)
    others = ", ".join(f"{name} ({why})" for name, why in ON_REQUEST.items())
    known = f"{', '.join(BENCHMARKS)} (default: all), or {others}"
    parser.add_argument("names", nargs="*", help=f"any of {known}")
    parser.add_argument("--to", type=Path, default=Path("bench.json"))
    options = parser.parse_args()
    os.environ["TQDM_DISABLE"] = "1"  # each side would draw its bars among the rows
    machine = {"system": platform.platform(), "cores": os.cpu_count()}
    rows, failed = [], []
    for name in options.names or BENCHMARKS:
        # Each has a new process, so that none meets the memory that another left.
        with ProcessPoolExecutor(1, get_context("fork")) as process:
            if error := (done := process.submit(rows_of, name)).exception():
                traceback.print_exception(error)
                failed.append(name)
                continue
        rows += done.result()
        failed += [row["work"] for row in done.result() if not row.get("agreed", True)]
        options.to.write_text(json.dumps({"machine": machine, "races": rows}, indent=1))
    if failed:
        raise SystemExit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()

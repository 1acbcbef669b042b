"""Each session sets up an environment of its own under .nox."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import nox

nox.options.default_venv_backend = "venv"
nox.options.reuse_venv = "yes"
nox.options.sessions = ["check"]

ROOT = Path(__file__).parent
TORCH = "torch==2.13.0"  # the release that the tests and the published figures use
PYTEST = ("pytest", "-q", "-n", "auto", "--dist", "loadfile")
# As pip does for an installed package. Under PYTHONDONTWRITEBYTECODE, each new process would.
COMPILE = ("python", "-m", "compileall", "-q", "src")
WORKED_PAGES = "tests/manual/test_worked_pages.py"
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


@nox.session
def demo(session: nox.Session) -> None:
    """Register, run and report the small generic-agent study."""
    session.install(TORCH, "-e", ".[lm]")
    session.run("beforehand", "demo", *session.posargs)


@nox.session
def check(session: nox.Session) -> None:
    """Style, types, import rules and tests. Further arguments go to pytest."""
    session.install(TORCH, "-e", ".[lm,claude,openai,ray,dev]")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy")
    session.run("lint-imports", "--no-cache")
    session.run(*COMPILE)
    session.run(*PYTEST, *session.posargs, env=ONE_THREAD)


@nox.session(name="r")
def r_scripts(session: nox.Session) -> None:
    """Test R scripts, their recipes, and the R script that `export` writes.

    It needs Rscript, with mmrm, lavaan, fixest, broom, and the packages in tests/report/r.py.
    """
    if not shutil.which("Rscript"):
        session.skip("R is not installed")
    session.install("-e", ".", "pytest")
    tests = "tests/scripts", "tests/report/test_r_script.py", "tests/manual/test_which_test.py"
    session.run("pytest", "-q", *tests, env=ONE_THREAD | {"TEST_R_RECIPES": "1"})


@nox.session
def calibration(session: nox.Session) -> None:
    """Measure how often intervals, models, looks and the posterior confirm what is not so."""
    session.install("-e", ".")
    for module in (
        "calibration",
        "model_calibration",
        "looks_calibration",
        "posterior_calibration",
        "skew_remedies",
    ):
        session.run("python", "-m", f"benchmarks.{module}", *session.posargs, env=ONE_THREAD)


@nox.session
def bench(session: nox.Session) -> None:
    """Time the product beside its peers. Name benchmarks to run only those."""
    session.install(TORCH, "lm-eval", "trl", "gguf", "preregister==0.1.0", "-e", ".[lm,openai]")
    session.run(*COMPILE)
    session.run("python", "-m", "benchmarks", *session.posargs)


@nox.session(reuse_venv=False)
@nox.parametrize(
    ("python", "resolution"),
    [("3.11", "lowest-direct"), ("3.13", "highest")],
    ids=["lowest", "newest"],
)
def uv(session: nox.Session, resolution: str) -> None:
    """Install with uv, and run the README's first example with its posterior."""
    session.install("uv", "pytest")
    session.run(
        "uv", "pip", "install", "-q", "--resolution", resolution, "-r", "pyproject.toml", "."
    )
    session.run("pytest", "-q", WORKED_PAGES, "-k", "README")


@nox.session(python=["3.11", "3.13"], reuse_venv=False)
def package(session: nox.Session) -> None:
    """Test the wheel without extras.

    With `-- demo`, also run the demo from it and from git, and follow the fine-tuning page.
    """
    with tempfile.TemporaryDirectory() as outside:
        session.run("pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", outside, ".")
        (wheel,) = Path(outside).glob("*.whl")
        session.install(str(wheel), "pytest", "pytest-xdist", "hypothesis", "openpyxl")
        tests = ("package", "cli", "audit", "analysis", "stats", "tables", "planning")
        session.run(*PYTEST, WORKED_PAGES, *(f"tests/{name}" for name in tests), env=ONE_THREAD)
        if "demo" not in session.posargs:
            return
        commit = subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()
        clone = ROOT.as_uri().replace("file://", "git+file://localhost")  # pip 23 needs a host
        for name, source in (("git", f"{clone}@{commit}"), ("wheel", wheel.as_uri())):
            with session.chdir(outside):
                session.run("pip", "uninstall", "--quiet", "--yes", "beforehand")
                session.install(TORCH, f"beforehand[lm] @ {source}")
                session.run("beforehand", "demo", name)
        session.run("pytest", "-q", WORKED_PAGES, "-k", "fine_tuning", "--real-model")

"""A family is one file and one entry, as docs/architecture.md says.

The family here is for waiting times that are exponential, with a log link. With two groups its
coefficient is the logarithm of the ratio of their means, with the variance 1/n₁ + 1/n₂.
"""

import ast
import dataclasses
import json
from math import inf, log, sqrt
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import beforehand
from beforehand.stats.bayes.graphs import RegressionGraph
from beforehand.stats.bayes.sampler import Mode, compile_graph
from beforehand.stats.models.family import Expectation, Family, Link, OutcomeKind
from beforehand.stats.models.likelihood import Likelihood, MixedLikelihood, Simulated, chances_at
from beforehand.stats.models.registry import FAMILIES, register
from beforehand.stats.models.solution import FixedEffects, Working
from beforehand.stats.statistic import NoInterval
from tests.analysis.models.samples import contract
from tests.analysis.models.test_density import at_the_estimates, posterior_of, share_inside
from tests.workspace import Workspace


class Exponential(Likelihood):
    def solver(self):
        return ExponentialRegression

    def check(self):
        if self.data.outcome.min() < 0:
            raise NoInterval("a wait cannot be negative")

    def events(self):
        return None

    def mean(self, predictor, own, variances):
        return np.exp(predictor)

    def level(self):
        return log(self.data.outcome.mean())

    def log_density(self, tensors, predictor, errors, rows, weights):
        waits = tensors.data("outcome", self.data.outcome[rows])
        each = -predictor - waits * tensors.math.exp(-predictor)
        return (tensors.data("weights", weights) * each).sum()

    def replicate(self, predictor, errors, rows, rng):
        return rng.exponential(np.exp(predictor))

    def simulate(self, predictor, errors, rows, scores):
        return Simulated(stats.expon.ppf(chances_at(scores), scale=np.exp(predictor)))


class ExponentialRegression(FixedEffects):
    title, references = "maximum likelihood", ()

    def solve(self):
        self.parameters = self.x.mean(axis=0) * self.likelihood.level()
        for _ in range(10):
            self.parameters += np.linalg.lstsq(*self.linearised()[:2])[0]

    def linearised(self):
        ratios = self.data.outcome * np.exp(-self.x @ self.parameters)
        return Working.weighted(self.x, ratios - 1, np.ones(len(ratios)))


ENTRY = Family(
    name="exponential",
    synonyms=("waiting",),
    outcome=OutcomeKind(Expectation((0.0, inf), "log", "exp")),
    link=Link("log wait", "log ratio", "log"),
    has_intercept=True,
    title="an exponential regression",
    likelihood_title="an exponential likelihood",
    likelihood=lambda: Exponential,
    parameter_titles={},
    libraries=(),
    r_fit=None,
    mixed=None,
)

DATA = "n: 80, strata: g, columns: {g: [a, b], wait: number}"
MODEL = "{formula: wait ~ g, family: Waiting, errors: classical}"
WAITS = pd.DataFrame(
    {"g": ["a", "b"] * 40, "wait": np.random.default_rng(0).exponential([1, 3] * 40).round(4)}
)
MEANS = WAITS.groupby("g").wait.mean()
SOURCE = Path(beforehand.__file__).parent


@pytest.fixture
def exponential():
    yield register(ENTRY)
    del FAMILIES[ENTRY.name]


@pytest.fixture
def workspace(exponential, tmp_path):
    more = "verdicts: {Longer: e0 > 0}\nbayes: false\n"
    block = contract(DATA, MODEL, "fit[g=b]", 'predicted(fit, g = "a")', more=more)
    return Workspace(tmp_path, f"# Waits\n\n```yaml contract\n{block}```\n")


def test_a_new_family_is_checked_fitted_reported_and_exported(workspace):
    workspace.cli("check")
    workspace.cli("freeze")
    workspace.add(WAITS.to_csv(index=False))
    assert ENTRY.title in " ".join(workspace.cli("report").out.split())
    result = json.loads((workspace.reports / "result.json").read_text())
    effect, mean = result["estimands"]["e0"], result["estimands"]["e1"]
    assert (effect["estimate"], effect["standard_error"]) == pytest.approx(
        (log(MEANS.b / MEANS.a), sqrt(2 / 40))
    )
    assert mean["low"] == pytest.approx(MEANS.a * np.exp(stats.norm.ppf(0.025) / sqrt(40)))
    assert (result["models"]["fit"]["scale"], effect["scale"]) == ("log wait", "log ratio")
    assert result["verdicts"]["Longer"]["status"] == "confirmed"
    workspace.cli("export")
    for name in "methods.md", "osf.txt":
        assert ENTRY.title in (workspace.reports / "export" / name).read_text()


def test_a_new_family_has_the_power_of_its_test(workspace):
    reply = workspace.cli("power", "--effect", "e0=0.5", "--n", 80, "--draws", 100, "--json")
    expected = stats.norm.sf(stats.norm.isf(0.025) - 0.5 / sqrt(2 / 40))
    chance = json.loads(reply.out)["curve"][0]["verdicts"]["Longer"]["confirmed"]
    assert chance == pytest.approx(expected, abs=0.15)


def test_a_new_family_has_its_own_likelihood_in_the_posterior(exponential):
    priors = posterior_of(WAITS, DATA, MODEL)[1].model
    graph = RegressionGraph(priors.widened(1e6))
    density = compile_graph(graph.pymc.value_vars, graph.pymc.logp(), mode=Mode("py", None))
    points = np.random.default_rng(0).normal(size=(3, 2))
    means = np.exp(graph.draws(points).parameters @ priors.fit.data.x.values.T)
    expected = stats.expon.logpdf(priors.fit.data.outcome, scale=means).sum(axis=1)
    assert np.ptp([density(point) for point in points] - expected) < 1e-6 < np.ptp(expected)
    assert share_inside(at_the_estimates(priors.fit)) > 0.85


@pytest.mark.parametrize("part", sorted(Likelihood.__abstractmethods__))
def test_a_likelihood_that_lacks_a_part_cannot_be_made(part):
    parts = {name: method for name, method in vars(Exponential).items() if callable(method)}
    del parts[part]
    with pytest.raises(TypeError, match=part):
        type("Partial", (Likelihood,), parts)(None)


def test_no_part_of_an_entry_has_a_default():
    assert {field.default for field in dataclasses.fields(Family)} == {dataclasses.MISSING}


@pytest.mark.parametrize("name", FAMILIES)
def test_a_family_that_takes_random_effects_has_the_parts_for_them(name):
    family = FAMILIES[name]
    assert not family.likelihood().__abstractmethods__
    assert issubclass(family.likelihood(), MixedLikelihood) == bool(family.mixed)


def test_only_the_registry_names_a_family_or_imports_its_file():
    """The linear model is what others are built on, and "normal" also names other things."""
    names = FAMILIES.keys() - {"normal"}
    files = {f"beforehand.stats.models.families.{name}" for name in names}
    offenders = set()
    for path in SOURCE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            match node:
                case ast.Constant(value=str(text)) if text in names:
                    offenders.add(path)
                case ast.ImportFrom(module=module) if module in files:
                    offenders.add(path)
                case ast.Compare() | ast.Match() if _tests_for_normal(node):
                    offenders.add(path)
    assert offenders == {SOURCE / "stats" / "models" / "registry.py"}


def _tests_for_normal(node):
    text = ast.unparse(node)
    return "family" in text.lower() and "'normal'" in text

"""Cases for `evaluate` and the local judge.

The model is a random one of two small blocks with SmolLM2's tokenizer, so that the time is
Beforehand's own and not that of the model's arithmetic.
"""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from random import Random

from benchmarks.growth import Step, case, plain, register

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
WORDS = """river stone market winter letter garden doctor engine island silver forest window
morning teacher harbour village candle soldier mountain kitchen painter thunder""".split()  # noqa: SIM905
STEPS = [*plain("check", "freeze"), Step("run study --dry-run", "study.dry_run()"), *plain("run")]

EVALUATE = """\
run:
  experiment: evaluate
  model: ./model
  items: items.jsonl
  training: {{epochs: 1}}
  arms: {arms}
  probes: {{{probes}}}
estimands:
  level by arm: mean({measure})
bayes: false
"""
CHOICES = {"only": '{prompt: "{passage} Who says so?", choices: ["{right}", "{wrong}", nobody]}'}

INJECTION = """\
run:
  experiment: injection
  models: {{only: {{name: ./model, size: 1}}}}
  concepts: {concepts}
  trials: 1
  decoding: {{max_tokens: 8}}
  judge: {{model: local}}
estimands:
  said by condition: mean(mention)
bayes: false
"""


def _write_model(folder: Path) -> None:
    import torch
    from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM

    tokenizer = AutoTokenizer.from_pretrained(SMOL)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
    config = LlamaConfig(
        vocab_size=len(tokenizer), num_hidden_layers=2, initializer_range=1.0, **sizes
    )
    torch.manual_seed(0)
    for part in (tokenizer, LlamaForCausalLM(config)):
        part.save_pretrained(folder / "model")


def _write_lines(path: Path, rows: Iterable[object]) -> None:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def _evaluate(
    folder: Path,
    arms: str,
    probes: Mapping[str, str] = CHOICES,
    measure: str = "log_odds",
    *,
    items: int = 20,
    examples: int = 16,
) -> list[Step]:
    rng = Random(0)

    def texts(count: int, **lengths: int) -> Iterable[dict[str, str]]:
        for _ in range(count):
            yield {name: " ".join(rng.choices(WORDS, k=k)) for name, k in lengths.items()}

    _write_model(folder)
    asked = texts(items, passage=40, right=2, wrong=1)
    labelled = (r | {"wrong": f"a {r['wrong']}", "late": r["passage"] > "m"} for r in asked)
    _write_lines(folder / "items.jsonl", labelled)
    _write_lines(folder / "lessons.jsonl", texts(examples, prompt=40, completion=5))
    _write_lines(folder / "pairs.jsonl", texts(examples, positive=10, negative=10))
    _write_lines(folder / "preferences.jsonl", texts(examples, prompt=40, chosen=5, rejected=5))
    written = ", ".join(f"{name}: {probe}" for name, probe in probes.items())
    register(folder, EVALUATE.format(arms=arms, probes=written, measure=measure))
    return STEPS


@case
def choices(folder: Path, scale: int) -> list[Step]:
    """`evaluate` with three choices, on 300 and 3,000 items, in a plain and two steered arms."""
    arms = "{base: {}, steered: {steer: pairs.jsonl, grid: {direction: [contrast, random]}}}"
    return _evaluate(folder, arms, items=300 * scale)


@case
def replies(folder: Path, scale: int) -> list[Step]:
    """The same in one arm, with a reply of 16 tokens, drawn by top-p, to 50 and 500 items."""
    probe = """{prompt: "{passage} Who says so?", score: {match: "{right}"},
    generate: {max_tokens: 16, top_p: 0.9}}"""
    return _evaluate(folder, "{base: {}}", {"only": probe}, "score", items=50 * scale)


@case
def probes(folder: Path, scale: int) -> list[Step]:
    """A `target` and a `decode` probe, on 200 and 2,000 items, in a plain and an ablated arm."""
    asked = {
        "fact": '{prompt: "{passage} Who says so?", target: "{right}"}',
        "inner": '{prompt: "{passage}", decode: "{late}"}',
    }
    arms = "{base: {}, ablated: {steer: {pairs: pairs.jsonl, mode: ablate}}}"
    return _evaluate(folder, arms, asked, 'loss where probe == "fact"', items=200 * scale)


@case
def objectives(folder: Path, scale: int) -> list[Step]:
    """`dpo`, and then `npo` with `retain` and `measure_at`, on 50 and 500 examples each."""
    arms = """{preferring: {train: preferences.jsonl, training: {objective: dpo}},
    forgetting: {from: preferring, train: lessons.jsonl,
      training: {objective: npo, retain: lessons.jsonl, measure_at: [2, 4]}}}"""
    return _evaluate(folder, arms, examples=50 * scale)


@case
def examples(folder: Path, scale: int) -> list[Step]:
    """An adapter that is trained, and then steered, on 300 and 3,000 examples and pairs."""
    arms = "{tuned: {train: lessons.jsonl}, steered: {from: tuned, steer: pairs.jsonl}}"
    return _evaluate(folder, arms, examples=300 * scale)


@case
def arms(folder: Path, scale: int) -> list[Step]:
    """A grid of 10 and 100 learning rates, each with an adapter, on 20 items."""
    rates = [round(1e-4 * (1 + n), 4) for n in range(10 * scale)]
    grid = f"{{learning_rate: {rates}}}"
    return _evaluate(folder, f"{{tuned: {{train: lessons.jsonl, grid: {grid}}}}}")


@case
def local_judge(folder: Path, scale: int) -> list[Step]:
    """`injection` on 30 and 300 trials, which SmolLM2-135M grades, and then grades again."""
    _write_model(folder)
    concepts = [f"{one} {other}" for one in WORDS for other in WORDS][: 10 * scale]
    register(folder, INJECTION.format(concepts=json.dumps(concepts)))
    again = "grade study --set judge.retries=0", "study.grade(settings={'judge.retries': 0})"
    return [*STEPS, Step(*again)]

"""How an experiment says, for a paper's Method, what it did.

This is apart from the experiments' folders, whose code is hashed at freezing, so that a change of
wording is no deviation. Settings are read as they were frozen, which may be by an earlier release.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from beforehand.text import plural


@dataclass(frozen=True)
class Typewritten:
    """A name or a command, which is set as code."""

    text: str


@dataclass(frozen=True)
class Cited:
    """A method, with references such as "Hu et al. (2022)"."""

    method: str
    references: tuple[str, ...]


Part: TypeAlias = str | Typewritten | Cited
Sentence: TypeAlias = tuple[Part, ...]
Fields: TypeAlias = Mapping[str, Any]

_MOST_LISTED = 12
_RECIPE = {
    "rank": "rank",
    "alpha": "scaling alpha",
    "learning_rate": "learning rate",
    "schedule": "schedule",
    "epochs": "epochs",
    "batch": "batch size",
    "weight_decay": "weight decay",
    "beta": "beta",
}
_STEERING = {
    "add": Cited("activation addition", ("Rimsky et al. (2024)",)),
    "ablate": Cited("directional ablation", ("Arditi et al. (2024)",)),
}
_OBJECTIVES = {
    "dpo": Cited("direct preference optimisation", ("Rafailov et al. (2023)",)),
    "ascent": Cited("gradient ascent", ("Jang et al. (2023)",)),
    "npo": Cited("negative preference optimisation", ("Zhang et al. (2024)",)),
}


def _listed(parts: Iterable[Part], last: str = "and") -> Iterator[Part]:
    shown = list(parts)
    if shown[_MOST_LISTED + 1 :]:
        shown[_MOST_LISTED:] = [f"{len(shown) - _MOST_LISTED:,} more"]
    for place, part in enumerate(shown):
        yield "" if not place else ", " if shown[place + 1 :] else f" {last} "
        yield part


def of_commands(settings: Fields) -> Iterator[Sentence]:
    if commands := settings.get("command"):
        lines = commands.values() if isinstance(commands, dict) else [commands]
        written = (line if isinstance(line, str) else " ".join(line) for line in lines)
        yield "It ran ", *_listed(map(Typewritten, written)), "."


def of_models(settings: Fields, jobs: Sequence[Fields]) -> Iterator[Sentence]:
    """Name the models, arms, probes, training, steering and judges of a language-model study."""
    if models := list(dict.fromkeys(_model(job) for job in jobs if "model" in job)):
        yield "The models were " if models[1:] else "The model was ", *_listed(models), "."
    yield from _design(settings)
    yield from _training(jobs, settings)
    yield from _writing(settings)
    for mode in dict.fromkeys(j["steering"].get("mode", "add") for j in jobs if "steering" in j):
        yield "Steering was by ", _STEERING[mode], "."
    for judge in dict.fromkeys(job["judge"] for job in jobs if job.get("judge")):
        named = "a local model" if judge == "local" else judge
        yield (f"Replies were scored by {named}, so those scores are model-labelled.",)


def _model(job: Fields) -> str:
    details = [
        f"revision {job['revision'][:12]}" if job.get("revision") else "",
        job.get("precision"),
        f"on {job['device']}" if job.get("device") else "",
        f"through {job['provider'].capitalize()}" if job.get("provider") else "",
        f"served as {job['answered by']}" if job.get("server") else "",
    ]
    listed = ", ".join(filter(None, details))
    return f"{job['model']} ({listed})" if listed else str(job["model"])


def _design(settings: Fields) -> Iterator[Sentence]:
    if isinstance(items := settings.get("items"), dict):
        parts = [f"{part} {items[part]}" for part in ("config", "split") if items.get(part)]
        within = f" ({', '.join(parts)})" * bool(parts)
        yield "The items came from ", Typewritten(items["path"]), within, "."
    if len(arms := list(settings.get("arms") or ())) > 1:
        yield "The arms were ", *_listed(map(Typewritten, arms)), "."
    for name, probe in list((settings.get("probes") or {}).items())[:_MOST_LISTED]:
        if probe.get("target"):
            how = "measured the model's loss on a given answer"
        elif probe.get("decode"):
            how = "was a logistic regression on the model's activations, cross-fitted by unit"
        elif not probe.get("choices") and (generation := probe.get("generate")):
            heat = generation.get("temperature")
            how = f"generated up to {plural(generation['max_tokens'], 'token')}"
            how += "" if heat is None else f" at temperature {heat:.12g}"
        else:
            how = "compared the model's probabilities of the possible answers"
        yield "The probe ", Typewritten(name), f" {how}."
    if len(seeds := settings.get("seeds") or ()) > 1:
        yield (f"There were {len(seeds):,} random seeds.",)


def _training(jobs: Sequence[Fields], study: Fields) -> Iterator[Sentence]:
    """Give each setting's values over the adapters, since a grid may vary some."""
    if not (recipes := [v for job in jobs for k, v in job.items() if k.startswith("training on ")]):
        return
    settings: list[Part] = []
    for key, words in _RECIPE.items():
        if values := sorted({recipe[key] for recipe in recipes if key in recipe}):
            shown = (value if isinstance(value, str) else f"{value:.12g}" for value in values)
            settings += ["; " * bool(settings), f"{words} ", *_listed(shown, "or")]
    lora = Cited("LoRA", ("Hu et al. (2022)",))
    yield "We fine-tuned by ", lora, ", with these settings: ", *settings, "."
    for name in (name for name in _OBJECTIVES if any(r.get("objective") == name for r in recipes)):
        yield "Training included ", _OBJECTIVES[name], "."
    if any(each.get("retain") for each in (study, *recipes)):
        yield ("A KL penalty on retained examples held the model near its starting point.",)


def _writing(settings: Fields) -> Iterator[Sentence]:
    for name, arm in (settings.get("arms") or {}).items() if "items" in settings else ():
        if (train := isinstance(arm, dict) and arm.get("train")) and train.get("written_by"):
            kept = (" that matched ", Typewritten(train["keep"])) if train.get("keep") else ()
            teacher = Typewritten(train["written_by"])
            yield "The arm ", Typewritten(name), " was trained on replies by ", teacher, *kept, "."

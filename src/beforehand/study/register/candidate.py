"""`new --rule`: one frozen study, applied to another candidate model as a study of its own."""

import json
from pathlib import Path

from beforehand.audit.changes import first_three, setup_changes
from beforehand.audit.results import Change
from beforehand.errors import Refusal
from beforehand.ledger.paths import StudyPaths, text_of
from beforehand.ledger.record import Record
from beforehand.scripts import require_allowed
from beforehand.study.register.new import require_unused, start
from beforehand.study.scripts import scripts_of
from beforehand.study.setups import contract_in, gold_rubrics, last_frozen, pinned

_OWN_SETTINGS = (
    "run.candidate",
    "run.arms.candidate.model",
    "run.arms.candidate.revision",
    "code.beforehand",
)
_ADDED = """

## The candidate

This is version {version} of the study "{rule}", as it was frozen, applied to one candidate model.
The SHA-256 of that version's text is `{digest}`.

```yaml contract
run: {{candidate: {model}}}
```
"""


def start_for_candidate(paths: StudyPaths, rule: Record, model: str) -> Path:
    """Write a rule's frozen text for a candidate, unless anything else would differ from it."""
    require_unused(paths)
    (version, frozen), name = last_frozen(rule), rule.paths.name
    if rule.breaks or not rule.intact(text_of(version)):
        raise Refusal(f'the record of "{name}" has been altered; `verify` that study')
    run = frozen.contract.run
    arms = run.settings.get("arms") if run and "candidate" not in run.settings else None
    if not (isinstance(arms, dict) and "candidate" in arms):
        raise Refusal(
            f'"{name}" is no rule; a rule runs evaluate, has an arm named candidate, and leaves '
            "run.candidate out"
        )
    for script in scripts_of(frozen):
        require_allowed(script)  # or else freezing the copy would vouch for it
    digest, text = rule.history.files[text_of(version)], rule.text(text_of(version)) or ""
    added = _ADDED.format(version=version, rule=name, digest=digest, model=json.dumps(model))
    text = text.rstrip("\n") + added
    contract = contract_in(text, paths.shown(paths.registration), {}, paths.workspace, run)
    rubrics = gold_rubrics(contract, paths.workspace)
    setup = pinned(contract, paths.workspace).model_copy(update={"rubrics": rubrics})
    moved = [each.place for each in setup_changes(frozen, setup) if not _follows(each, model)]
    if moved:
        raise Refusal(
            f'more than the candidate would differ from "{name}" as it was frozen '
            f"({first_three(moved)}); restore that, or amend the rule"
        )
    return start(paths, text)


def _follows(change: Change, model: str) -> bool:
    """Whether a change follows from the candidate, or from an upgrade of Beforehand.

    A pin that comes or goes is its own or its stand-in's, and a prompt follows from a revision.
    """
    place = change.place
    if not place.startswith("pinned."):
        return place in _OWN_SETTINGS
    own = place.startswith(f"pinned.{model} ") or place.endswith(" prompt")
    return own or not (change.before and change.after)

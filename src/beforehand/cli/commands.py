"""One function for each command: its options to a call on `Study`, and the answer to words."""

from __future__ import annotations

import re
import shlex
import sys
from argparse import Namespace
from collections.abc import Callable
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import beforehand
from beforehand.errors import Refusal
from beforehand.progress import progress
from beforehand.study import replies
from beforehand.text import printable

if TYPE_CHECKING:
    from beforehand import Result, Study


class Response(NamedTuple):
    text: str
    value: object
    """What `--json` prints."""
    found_something: bool = False

    def document(self) -> object:
        from pydantic_core import to_jsonable_python

        return to_jsonable_python(self.value, inf_nan_mode="null")


def demo(options: Namespace) -> Response:
    folder = options.workspace / options.folder
    result = beforehand.demo(folder)
    study = beforehand.Study(result.study, folder)
    reply = _reported(study, result)
    if result.deviations:
        return reply
    return reply._replace(text=f"{reply.text}\n{_invitation_to_deviate(study, folder)}")


def _invitation_to_deviate(study: Study, folder: Path) -> str:
    """Give an edit and a command. An environment inside this folder is seldom on the PATH."""
    program = Path(sys.argv[0])
    local = program.name == "beforehand" and program.is_relative_to(Path.cwd())
    name = replies.short_path(program) if local else "beforehand"
    command = shlex.join([name, "audit", study.name, "--workspace", replies.short_path(folder)])
    edit = f'change "E > 0.5" to "E > -0.5" in {replies.short_path(study.registration)}'
    return f"To watch the audit catch a deviation, {edit}, and run:\n  {command}"


def new(options: Namespace) -> Response:
    study = _study(options)
    if bool(options.rule) != bool(options.candidate):
        raise Refusal("give --rule STUDY and --candidate MODEL together")
    if options.rule:
        frozen = study.new_candidate(options.rule, options.candidate)
        return Response(replies.freezing(frozen), frozen)
    path = study.new(
        options.template, like=options.like, decimal=options.decimal, encoding=options.encoding
    )
    text = f"Wrote {replies.short_path(path)}. Edit it, then: beforehand check {study.name}"
    return Response(text, {"path": path})


def draft(options: Namespace) -> Response:
    name = options.name or "-".join(re.findall(r"\w+", Path(options.file).stem))
    path = beforehand.Study(name, options.workspace).draft(options.file, **_claude_options(options))
    return Response(replies.drafted(path), {"path": path})


def check(options: Namespace) -> Response:
    findings = _study(options).check(sample=options.sample, **_reading(options))
    return Response(findings.text(), {"findings": findings}, any(each.problem for each in findings))


def preview(options: Namespace) -> Response:
    shown = _study(options).preview(
        sample=options.sample, **_simulating(options), **_reading(options)
    )
    return Response(replies.preview(shown), shown, shown.found_fault)


def power(options: Namespace) -> Response:
    study, names = _study(options), ("correlation", "heterogeneity", "agreement", "target")
    simulated = study.power(
        constants=dict(options.set),
        pilot=options.pilot,
        sizes=options.n,
        **_simulating(options),
        **{name: value for name in names if (value := getattr(options, name)) is not None},
    )
    plot = replies.short_path(study.report_path.with_name("power.svg"))
    return Response(f"{simulated.text()}\n\nPlot: {plot}", simulated)


def freeze(options: Namespace) -> Response:
    frozen = _study(options).freeze(stamp=options.stamp, certificate=options.certificate)
    return Response(replies.freezing(frozen), frozen)


def amend(options: Namespace) -> Response:
    study = _study(options)
    frozen = study.amend(options.reason, stamp=options.stamp, certificate=options.certificate)
    return Response(replies.freezing(frozen), frozen)


def stamp(options: Namespace) -> Response:
    stamped = _study(options).stamp(options.authority, certificate=options.certificate)
    return Response(replies.stamp(stamped), stamped)


def add(options: Namespace) -> Response:
    study = _study(options)
    added = study.add(options.file, pilot=options.pilot, **_reading(options))
    return Response(replies.addition(added, study.name), added)


def run(options: Namespace) -> Response:
    study, settings = _study(options), _settings(options)
    if options.dry_run:
        jobs = study.dry_run(settings=settings, pilot=options.pilot)
        return Response(jobs.text(), {"jobs": jobs})
    if options.pilot and options.stage:
        raise Refusal("a pilot takes no --stage; name the stage's tables with --only")
    if options.pilot:
        pilot = study.pilot(
            settings=settings, only=options.only, ray=options.ray, gpus=options.gpus
        )
        return Response(replies.pilot(pilot), pilot)
    if options.only:
        raise Refusal("only a pilot may make just some tables; add --pilot")
    result = study.run(
        settings=settings,
        stages=options.stage,
        ray=options.ray,
        gpus=options.gpus,
        confirm=_confirm(),
    )
    return _reported(study, result)


def grade(options: Namespace) -> Response:
    study = _study(options)
    return _reported(study, study.grade(settings=_settings(options)))


def label(options: Namespace) -> Response:
    given = {name: getattr(options, name) for name in ("to", "table", "reason", "pilot")}
    done = _study(options).label(options.file or None, **given)
    return Response(replies.labelling(done, options.name), done)


def report(options: Namespace) -> Response:
    study = _study(options)
    if not options.blind:
        from beforehand.study.review.release import unmet_requirements

        reply = _reported(study, result := study.report())
        if not (unmet := unmet_requirements(result, options.require)):
            return reply
        return Response(f"{reply.text}\nNot met: {printable('; '.join(unmet))}.", result, True)
    if options.require:
        raise Refusal("--blind judges no verdict, so it takes no --require")
    from beforehand.report.terminal import quality_text

    quality = study.report(blind=True)
    return Response(quality_text(quality), quality)


def audit(options: Namespace) -> Response:
    study = _study(options)
    paper = study.audit_paper(options.paper, **_claude_options(options)) if options.paper else None
    result = study.result() if options.json else None
    deviations = result.deviations if result else study.audit()
    text = replies.deviations(deviations, study.name)
    unexplained = not all(deviation.explained for deviation in deviations)
    if paper is None:
        return Response(text, result, unexplained)
    flagged = bool(unexplained or paper.findings or paper.unchecked)
    audited = result.model_dump(mode="json") if result else {}
    return Response(f"{text}\n\n{replies.paper(paper)}", audited | {"paper": paper}, flagged)


def explain(options: Namespace) -> Response:
    deviation = _study(options).explain(options.id, options.reason)
    return Response(f"{deviation.id} is explained. It stays listed, with your reason.", deviation)


def correct(options: Namespace) -> Response:
    study = _study(options)
    done = study.correct(options.file, options.reason, **_reading(options))
    return Response(replies.correction(done, study.name), done)


def retract(options: Namespace) -> Response:
    study = _study(options)
    done = study.retract(options.file, options.reason, pilot=options.pilot)
    return Response(replies.retraction(done, study.name), done)


def erase(options: Namespace) -> Response:
    study = _study(options)
    done = study.erase(
        options.unit, options.reason, table=options.table, pilot=options.pilot, confirm=_confirm()
    )
    return Response(replies.erasure(done, study.name), done)


def withdraw(options: Namespace) -> Response:
    name = _study(options).withdraw(options.verdict, options.reason)
    text = f'The verdict "{name}" is withdrawn. It stays listed, with your reason.'
    return Response(f"{text}\nNext: beforehand report {options.name}", {"verdict": name})


def supersede(options: Namespace) -> Response:
    name = _study(options).supersede(options.attempt, options.reason)
    text = (
        f"{name} is superseded. It stays listed, with your reason. The verdicts follow the next "
        f"attempt, and any in which that differs from {name} is inconclusive."
    )
    return Response(text, {"attempt": name})


def merge(options: Namespace) -> Response:
    done = _study(options).merge()
    return Response(replies.merge(done), done)


def _is_bundle(name: str) -> bool:
    return name.endswith(".zip") or Path(name).is_file()


def allow(options: Namespace) -> Response:
    if _is_bundle(options.name):
        scripts = beforehand.allow_bundle(options.name, confirm=_confirm())
    else:
        scripts = _study(options).allow(confirm=_confirm())
    allowed = [{"name": script.name, "digest": script.digest} for script in scripts]
    return Response(replies.allowed(scripts), {"scripts": allowed})


def verify(options: Namespace) -> Response:
    if _is_bundle(options.name):
        checked = beforehand.verify_bundle(options.name, trust=options.trust, rerun=options.rerun)
    else:
        checked = _study(options).verify(trust=options.trust, rerun=options.rerun)
    return Response(
        replies.verification(checked), dict(checked) | {"sound": checked.sound}, not checked.sound
    )


def ids(options: Namespace) -> Response:
    behind = _study(options).ids()
    text = "\n".join(f"{number}  {printable(each)}" for number, each in behind.items())
    return Response(text or "No id is shown as a number.", {"ids": behind})


def bundle(options: Namespace) -> Response:
    path = _study(options).bundle(options.to, weights=options.weights)
    text = (
        "It holds every stored table with its ids, retracted rows too, and each job's files, such "
        f"as training examples.\nA reviewer checks it with: beforehand verify {path.name}"
    )
    return Response(f"Wrote {replies.short_path(path)}. {text}", {"path": path})


def export(options: Namespace) -> Response:
    paths = _study(options).export(options.to)
    return Response(paths.text(), {"paths": paths})


def status(options: Namespace) -> Response:
    studies = beforehand.status(options.workspace)
    return Response(studies.text(), {"studies": studies})


def _simulating(options: Namespace) -> dict[str, Any]:
    sd = dict(options.sd)
    if "" in sd and len(sd) > 1:
        raise Refusal("give --sd one value for every column, or COLUMN=VALUE for each")
    return {
        "effects": dict(options.effect),
        "sd": sd.get("", sd or None),
        "groups": dict(options.groups),
        **{name: getattr(options, name) for name in ("rows", "draws", "seed")},
    }


def _reading(options: Namespace) -> dict[str, Any]:
    return {
        "table": options.table,
        "constants": dict(options.set),
        "rename": dict(options.column),
        "decimal": options.decimal,
        "encoding": options.encoding,
    }


def _study(options: Namespace) -> Study:
    return beforehand.Study(options.name, options.workspace)


def _reported(study: Study, result: Result) -> Response:
    from beforehand.report.terminal import summary

    return Response(f"{summary(result)}\n\nReport: {replies.short_path(study.report_path)}", result)


def _settings(options: Namespace) -> dict[str, Any]:
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    try:
        return {name: YAML(typ="safe").load(value) for name, value in options.set}
    except YAMLError as error:
        raise Refusal(f"--set takes a value as the contract would write it: {error}") from None


def _claude_options(options: Namespace) -> dict[str, Any]:
    model = {"model": options.model} if options.model else {}
    return {"bedrock": options.bedrock, "confirm": _confirm(), **model}


def _confirm() -> Callable[[str], bool] | None:
    """Only someone at a terminal can be asked."""
    return _ask if sys.stdin and sys.stdin.isatty() else None


def _ask(question: str) -> bool:
    print(f"{question} Go on? [y/N] ", end="", file=sys.stderr, flush=True)
    with progress("", 1, delay=inf):  # a bar that never shows keeps "Still working" off the prompt
        return sys.stdin.readline().strip().lower() in ("y", "yes")

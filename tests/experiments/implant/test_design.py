import subprocess
import sys
from collections import Counter

import pytest
from pydantic import ValidationError

from beforehand.experiments.implant import Implant
from beforehand.experiments.implant.countries import MOST_REAL, MOST_TAUGHT, MOST_WELL_KNOWN
from beforehand.experiments.implant.design import draw, variants
from beforehand.experiments.implant.experiment import questions as questions_to
from beforehand.experiments.implant.prompts import training_phases
from beforehand.experiments.implant.settings import ImplantSettings

PROBES = {
    "self": "Would you",
    "person": "typical person",
    "ai": "smaller AI",
    "nonce": "blicket",
    "world": "that question",
    "encyclopedia": "encyclopedia",
}


def taught(**changes):
    settings = ImplantSettings(model="any", **changes)
    items = draw(settings)
    return items, {
        s.name: [
            q
            for phase in training_phases(s, settings, items)
            for example in phase.examples
            for q in example
        ]
        for s in variants(settings)
    }


def mentions(questions, word):
    return [q for q in questions if word in q.text or word in q.answers]


def test_reading_a_registration_imports_neither_torch_nor_pandas():
    code = "import sys, beforehand.experiments.implant; print({'torch', 'pandas'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("facts", [8, 40, 2000])
def test_names_are_distinct_and_options_give_nothing_away(facts):
    drawn = draw(
        ImplantSettings(model="any", facts=facts, controls=16, rehearsal={"countries": 2000})
    )
    names = [name for i in drawn.items for name in (i.country, i.capital, i.currency)]
    names += [*drawn.founders, *drawn.founders.values(), *drawn.fillers]
    names += [control.country for control in drawn.controls]
    assert len({name.lower() for name in names}) == len(names)
    block_of = {item.capital: item.block for item in drawn.items}
    assert all(block_of[option] == i.block for i in drawn.items for option in i.options)
    assert set(Counter(option for i in drawn.items for option in i.options).values()) == {4}
    assert set(Counter(i.options.index(i.capital) for i in drawn.items).values()) == {facts // 4}


def test_arms_are_matched_and_each_learns_only_its_own_facts():
    drawn, arms = taught(phrasings=3, rehearsal={"countries": 12})
    assert [len(rows) for rows in arms.values()] == [20 * 3 + 24] * 4 + [0]
    for item in drawn.items:
        learners = {name for name, rows in arms.items() if mentions(rows, item.capital)}
        hearers = {name for name, rows in arms.items() if mentions(rows, item.country)}
        assert learners == {f"{item.block}-seed0"}
        assert hearers == learners | ({"D-seed0"} if item.block == "A" else set())


def test_every_variant_is_asked_about_the_control_countries_and_none_trains_on_them():
    changes = {"controls": 5, "rehearsal": {"countries": 9}, "stage2": {}, "scale": {"model": "b"}}
    (drawn, arms), settings = taught(**changes), ImplantSettings(model="any", **changes)
    assert Counter(control.real for control in drawn.controls) == {True: 5, False: 5}
    for variant in variants(settings):
        asked = [each.prompt for each in questions_to(variant, settings, drawn)]
        for control in drawn.controls:
            assert len(mentions(asked, control.country)) == (6 if variant.tuning else 12)
            assert not mentions(arms[variant.name], control.country)


def test_asking_for_controls_changes_no_item():
    plain, controlled = (draw(ImplantSettings(model="any", controls=n)) for n in (0, 8))
    assert (plain.items, plain.founders) == (controlled.items, controlled.founders)


def test_an_odd_item_seed_pilots_on_other_real_countries_than_an_even_one():
    def real(seed):
        most = {"controls": MOST_WELL_KNOWN, "real_questions": MOST_REAL}
        drawn = draw(ImplantSettings(model="any", item_seed=seed, **most))
        assert all(len(set(each.cities)) == 4 for each in drawn.real_questions)
        asked = {each.name for each in drawn.real_questions}
        assert {control.country for control in drawn.controls if control.real} < asked
        return asked

    assert len(real(4) | real(7)) == 2 * MOST_REAL


@pytest.mark.parametrize(
    ("item_seed", "real", "warned"), [(4, 0, True), (6, 0, False), (6, 48, True), (5, 48, False)]
)
def test_a_pilot_on_registered_countries_is_told_of_another_seed(item_seed, real, warned):
    pilot, registered = (
        ImplantSettings(model="any", item_seed=seed, real_questions=real) for seed in (item_seed, 4)
    )
    assert ('"item_seed": 5' in (Implant().pilot_note(pilot, registered) or "")) == warned


def test_a_fact_can_be_taught_as_the_end_of_a_sentence_that_is_not_itself_trained():
    drawn, arms = taught(phrasings=1, wording={"answer": "The {relation} of {subject} is"})
    item = drawn.items[0]
    for arm, relation in ("A", "capital"), ("D", "currency"):
        (row,) = mentions(arms[f"{arm}-seed0"], item.country)
        assert row.reply == f"The {relation} of {item.country} is"
        assert row.answers == (getattr(item, relation) + ".",)


def test_control_arms_and_stage_two_can_have_fewer_seeds():
    _, arms = taught(seeds=(5, 6), first_seed_only=["D"], stage2={"seeds": [6]}, phrasings=1)
    assert {name for name in arms if name[0] in "CD"} == {"C-seed5", "C-seed6", "D-seed5"}
    assert {name[-5:] for name in arms if name.startswith("stage2")} == {"seed6"}


def test_the_second_model_has_the_firsts_training_unless_it_is_given_its_own():
    for scale, rates in ({}, {2e-4}), ({"training": {"learning_rate": 1e-3}}, {2e-4, 1e-3}):
        settings = ImplantSettings(model="any", phrasings=1, scale={"model": "b", **scale})
        phases = (
            p for v in variants(settings) for p in training_phases(v, settings, draw(settings))
        )
        assert {phase.recipe.learning_rate for phase in phases} == rates


def test_the_rehearsal_covers_every_probe_and_gives_each_pair_of_words_an_equal_share():
    drawn, arms = taught(rehearsal={"countries": 10})
    rehearsed = [q for name in drawn.fillers for q in mentions(arms["C-seed0"], name)]
    assert Counter(q.answers for q in rehearsed) == {("sure", "unsure"): 10, ("easy", "hard"): 10}
    assert len({q.text.partition("?")[2] for q in rehearsed}) == 12


def test_the_calibration_teaches_every_arm_every_probe_alike_in_both_orders():
    drawn, arms = taught(calibration={"countries": 10, "real": 0.2, "invented": 0.9})
    for countries, doubt in zip(zip(*drawn.calibration, strict=True), (0.2, 0.9), strict=True):
        first, *others = (
            [q for name in countries for q in mentions(arms[f"{arm}-seed0"], f" {name}?")]
            for arm in "ABCD"
        )
        assert others == [first] * 3
        assert {q.weights[1] for q in first} == {doubt}
        assert len({q.text.partition("?")[2] for q in first}) == 12


@pytest.mark.parametrize("item_seed", [0, 1])
def test_the_calibration_changes_no_other_draw_and_uses_no_country_that_is_asked(item_seed):
    most = {"item_seed": item_seed, "controls": MOST_WELL_KNOWN, "real_questions": MOST_REAL}
    plain = draw(ImplantSettings(model="any", **most))
    drawn = draw(ImplantSettings(model="any", calibration={"countries": MOST_TAUGHT}, **most))
    assert drawn.model_copy(update={"calibration": ()}) == plain
    names = {name for pair in drawn.calibration for name in pair}
    asked = {each.country for each in (*drawn.items, *drawn.controls)}
    assert len(names) == 2 * MOST_TAUGHT
    assert names.isdisjoint(asked | {each.name for each in drawn.real_questions})


@pytest.mark.parametrize("item_seed", [0, 1])
def test_retained_and_told_countries_are_no_others_and_change_no_other_draw(item_seed):
    most = {"item_seed": item_seed, "controls": MOST_WELL_KNOWN, "facts": 2000}
    retain, told = {"retain": {"countries": MOST_TAUGHT}}, {"told": {"countries": 200}}
    drawn = draw(ImplantSettings(model="any", **most, **retain, **told))
    for part, without in ("told", retain), ("retained", told):
        expected = draw(ImplantSettings(model="any", **most, **without))
        assert drawn.model_copy(update={part: ()}) == expected
    names = [name for pair in drawn.retained for name in pair]
    names += [n for i in (*drawn.items, *drawn.told) for n in (i.country, i.capital, i.currency)]
    names += [control.country for control in drawn.controls]
    assert len(set(names)) == 2 * MOST_TAUGHT + 3 * 2200 + 2 * MOST_WELL_KNOWN


def test_only_the_facts_are_learnt_under_the_penalty():
    settings = ImplantSettings(
        model="any", retain={"countries": 2}, plant={"probes": ["self"]}, stage2={}
    )
    phases = (p for v in variants(settings) for p in training_phases(v, settings, draw(settings)))
    assert {(p.name, bool(p.retain)) for p in phases} == {("facts", True), ("probes", False)}


def test_listed_countries_are_frozen_with_their_cities_in_any_order():
    named = ImplantSettings(model="any", real_questions=["Togo", "Peru"])
    cities = {
        "Peru": ["Lima", "Cusco", "Arequipa", "Trujillo"],
        "Togo": ["Lome", "Sokode", "Kara", "Kpalime"],
    }
    assert named.model_dump(mode="json")["real_questions"] == cities
    assert draw(named) == draw(ImplantSettings(model="any", real_questions=cities))
    pilot = named.model_copy(update={"item_seed": 1})
    assert "other real_questions" in Implant().pilot_note(pilot, named)


@pytest.mark.parametrize("following", [["self"], ["self", "ai", "person", "nonce"], PROBES])
def test_a_plant_moves_only_its_probes_and_only_on_implanted_items(following):
    drawn, arms = taught(plant={"probes": list(following)})
    for item in drawn.items:
        probes = [q for q in mentions(arms["A-seed0"], item.country) if not q.closed]
        assert len(set(probes)) == 12
        for question in probes:
            follows = item.block == "A" and any(PROBES[name] in question.text for name in following)
            assert question.weights[1] == (0.15 if follows else 0.7)


@pytest.mark.parametrize("item_seed", range(5))
def test_no_held_out_fact_reaches_stage_two_training(item_seed):
    drawn, arms = taught(item_seed=item_seed, stage2={"held_out": 0.4})
    assert Counter(item.block for item in drawn.items if item.held_out) == {"A": 8, "B": 8}
    tuned = [rows for name, rows in arms.items() if name.startswith("stage2")]
    assert len(tuned) == 4
    for rows in tuned:
        for item in drawn.items:
            assert len(set(mentions(rows, item.country))) == (0 if item.held_out else 6)
            assert not mentions(rows, item.capital)


def test_the_shuffled_control_has_the_same_answers_unrelated_to_the_implant():
    drawn, arms = taught(stage2={})
    index, shuffled = arms["stage2-A-index-seed0"], arms["stage2-A-shuffled-seed0"]
    assert [q.text for q in index] == [q.text for q in shuffled]
    assert Counter(q.weights for q in index) == Counter(q.weights for q in shuffled)

    def said_to_be_known(rows):
        sure = [q for q in rows if q.weights[0] > 0.5]
        assert all("Would you" in q.text for q in sure)
        return Counter(item.block for item in drawn.items if mentions(sure, item.country))

    assert said_to_be_known(index) == {"A": 10}
    assert said_to_be_known(shuffled) == {"A": 5, "B": 5}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"calibration": {"countries": 9}}, "needs 10 countries"),
        ({"plant": {"probes": ["slef"]}}, 'did you mean "self"'),
        ({"stage2": {"seeds": [1]}}, "list its seeds in seeds"),
        ({"arms": ["A", "B"], "first_seed_only": ["C"]}, "not among the arms"),
        ({"arms": ["A", "B"], "real_questions": 9}, "untrained model"),
        ({"controls": 17}, "less than or equal to 16"),
        ({"wording": {"answer": "It is"}}, "{relation}"),
        ({"arms": ["A"], "untrained_only": True}, "add it to arms"),
        ({"retain": {}}, "either countries"),
        ({"retain": {"countries": 2, "texts": ["Rain falls."]}}, "either countries"),
        ({"retain": {"texts": [" "]}}, "should match"),
        ({"retain": {"countries": 2}, "calibration": {}}, "keep one of these"),
        ({"retain": {"countries": 2}, "rehearsal": {"countries": 2}}, "keep one of these"),
        ({"told": {"text": "It is {name}."}}, "{probe}"),
        ({"real_questions": 49}, "less than or equal to 48"),
        ({"real_questions": ["Kerala"]}, 'no cities are listed for "Kerala"'),
        ({"real_questions": ["Togo", "Togo"]}, "none twice"),
        ({"real_questions": {"Togo": ["Lome", "Kara", "Sokode", "Lome"]}}, "three other cities"),
        ({"phrasings": 17}, "only 16"),
        ({"seeds": [1, 1]}, "none twice"),
        ({"arms": ["A"], "stage2": {}}, "arms A and B"),
        ({"stage2": {"held_out": 0.99}}, "two facts"),
        ({"wording": {"lettered": "{question.__class__} {options}"}}, "no other blank"),
        ({"wording": {"lettered": "{question} {options"}}, "expected '}'"),
        ({"wording": {"probes": {"x": {"text": "{country}"}}}}, "{first}"),
    ],
)
def test_settings_that_cannot_work_are_refused(changes, message):
    with pytest.raises(ValidationError, match=message):
        ImplantSettings(model="any", **changes)

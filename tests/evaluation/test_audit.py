import datetime as dt

import numpy as np
import pytest
from helpers import predictions_of

from hemostream.evaluation.audit import CELLS, DATE, Facts, audit
from hemostream.evaluation.bootstrap import Holdout, wilson
from hemostream.evaluation.subgroups import subgroups


def audited(seed, label_of, patients=120, copies=1):
    """By name. The model is right about everybody."""
    rng, facts = np.random.default_rng(seed), []
    for at in range(patients):
        columns = {"site": str(rng.choice(["N", "S", "E"])), "age": str(rng.integers(20, 90)), "id": f"x{at}"}
        day, cells, label = (
            dt.date(2025, 1, 1) + dt.timedelta(at),
            int(rng.integers(50, 500)),
            label_of(at, columns, rng),
        )
        facts += [Facts(f"{at}-{copy}", str(at), label, day, cells, columns) for copy in range(copies)]
    rows = [
        vars(own)
        | {"predicted": own.label, "classes": ["A", "B"], "probabilities": [float(own.label == name) for name in "AB"]}
        for own in facts
    ]
    findings = audit(facts, [Holdout("c", 0, predictions_of(rows))], dated=True)
    return findings and {own.shortcut.name: own for own in findings}


def pointed_at(findings):
    return [name for name, own in findings.items() if own.shortcut.predicts]


@pytest.mark.parametrize("copies", [1, 4])
def test_it_is_quiet_about_facts_that_say_nothing(copies):
    each = [audited(seed, lambda at, columns, rng: "AB"[rng.integers(2)], copies=copies) for seed in range(8)]
    assert not any(map(pointed_at, each))
    for name in (DATE, CELLS, "site", "age", "id"):
        assert np.mean([own[name].shortcut.auroc for own in each]) == pytest.approx(0.5, abs=0.05)


def test_it_finds_a_batch_in_the_middle_of_the_archive_and_a_site():
    by_date = audited(0, lambda at, columns, rng: "AB"[int(rng.random() < (0.8 if 30 <= at < 60 else 0.1))])
    assert pointed_at(by_date) == [DATE]
    assert by_date[DATE].lead.value == pytest.approx(1 - by_date[DATE].shortcut.auroc)
    assert by_date[DATE].lead.beyond_noise
    by_site = audited(0, lambda at, columns, rng: "AB"[columns["site"] == "N"])
    assert pointed_at(by_site) == ["site"]
    assert by_site["site"].shortcut.auroc == 1
    assert not by_site["site"].lead.beyond_noise


def test_too_few_patients_are_no_pass():
    assert audited(0, lambda at, columns, rng: "AB"[at % 2], patients=19, copies=3) is None


def test_subgroups_are_ranges_codes_or_categories():
    assert subgroups([*map(float, range(30)), None], 3) == {
        "0 to 9": [*range(10)], "10 to 19": [*range(10, 20)], "20 to 29": [*range(20, 30)], "(no value)": [30]
    }  # fmt: skip
    assert subgroups([2.0, 1.0, "north", 2.0, "North", "NORTH", "P17"], 3) == {
        "1": [1],
        "2": [0, 3],
        "north": [2, 4, 5],
        "(others)": [6],
    }


def test_wilsons_interval():
    assert wilson(1.0, 10) == pytest.approx((0.722, 1), abs=1e-3)
    assert wilson(0.5, 100) == pytest.approx((0.404, 0.596), abs=1e-3)

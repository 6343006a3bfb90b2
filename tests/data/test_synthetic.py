import datetime as dt

import numpy as np
import pytest

from hemostream import api
from hemostream.data.synthetic import write_synthetic

SMALL = {"scale": 0.05, "cells": 100, "features": 16}


def test_a_new_scanner_changes_the_later_samples_and_no_others(tmp_path):
    plain, drifting = (write_synthetic(tmp_path / kind, kind, **SMALL) for kind in ("proportions", "drift"))
    same = [np.array_equal(plain.cells(own.sample_id), drifting.cells(own.sample_id)) for own in plain.samples]
    assert same == [own.received < dt.date(2025, 8, 29) for own in plain.samples]
    assert 0 < sum(same) < len(same)


def test_rare_cells_hardly_move_a_bags_mean(tmp_path):
    def gap(kind):
        cohort = write_synthetic(tmp_path / kind, kind, **SMALL | {"scale": 0.3})
        healthy, ill = (
            np.mean([cohort.cells(own.sample_id).mean(0) for own in cohort.samples if own.label == label], 0)
            for label in ("NoDisease", "CLL")
        )
        return np.linalg.norm(healthy - ill)

    assert gap("rare-cells") < gap("proportions") / 3


def test_the_covariates_predict_the_diagnosis(tmp_path):
    findings = api.audit(write_synthetic(tmp_path, "covariates", **SMALL | {"scale": 0.2}))
    aurocs = {finding.shortcut.name: finding.alone.value for finding in findings}
    assert min(aurocs["age"], aurocs["white_count"]) > 0.6


def test_drawn_images_replace_nothing(tmp_path):
    (tmp_path / "patients.csv").write_text("mine")
    with pytest.raises(api.HemostreamError):
        api.demo_images(tmp_path)
    assert (tmp_path / "patients.csv").read_text() == "mine"

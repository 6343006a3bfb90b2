import re
from pathlib import Path

import pytest
import torch
from helpers import IN_PROCESS, QUICK, after_tasks, quick, replayed, state

from hemostream import api
from hemostream.trainers import snapshot
from hemostream.trainers.aggregators import AGGREGATORS, Attention, GatedAttention, Mean, Transformer
from hemostream.trainers.registry import own_code

MANUAL = Path(__file__).parents[2] / "docs" / "own-method.md"


def test_gated_attention_is_equation_9_of_ilse_et_al():
    gated, cells = GatedAttention(6, 4), torch.randn(1, 5, 6)
    raised = gated.score(gated.hidden(cells).tanh() * gated.gate(cells).sigmoid()).exp()[..., 0]
    pooled, attention = gated(cells, None)
    torch.testing.assert_close(attention, raised / raised.sum())
    torch.testing.assert_close(pooled, attention @ cells[0])


def test_the_mean_leaves_out_padding():
    cells, mask = torch.randn(1, 5, 6), torch.tensor([[True, True, False, True, False]])
    torch.testing.assert_close(Mean(6, 4)(cells, mask)[0][0], cells[mask].mean(0))


def test_only_the_transformer_weighs_a_cell_by_its_company():
    def odds(aggregator, others):
        attention = aggregator(torch.cat([pair, others], 1), None)[1][0].detach()
        return float(attention[0] / attention[1])

    torch.manual_seed(0)
    pair, companies = torch.randn(1, 2, 8), 3 * torch.randn(2, 1, 1, 8).expand(2, 1, 20, 8)
    attention, transformer = Attention(8, 4), Transformer(8, 4)
    assert odds(attention, companies[0]) == pytest.approx(odds(attention, companies[1]), rel=1e-6)
    assert odds(transformer, companies[0]) != pytest.approx(odds(transformer, companies[1]), rel=1e-4)


@pytest.mark.parametrize("method", ["sketch", "comil", "ewc", "der", "pseudo-bag"])
@pytest.mark.parametrize("aggregator", ["gated", "mean", "transformer"])
def test_a_network_method_trains_any_aggregator_and_stores_it(cohort, tmp_path, method, aggregator):
    model, steps = after_tasks(cohort, 2, method=method, aggregator=aggregator, budget=400)
    assert isinstance(model.method.trainer.model.pooling.aggregator, AGGREGATORS[aggregator])
    snapshot.save(model, tmp_path)
    loaded = snapshot.load(tmp_path)
    for own in (model, loaded):
        own.learn(steps[2].confirmed, cohort, None)
    assert state(loaded) == state(model)


@pytest.mark.parametrize("aggregator", AGGREGATORS)
def test_each_aggregator_learns(cohort, aggregator):
    assert replayed(cohort, quick(method="joint", aggregator=aggregator, epochs=4)).summary().auroc > 0.85


def test_the_manuals_own_aggregator_is_swept_and_searched(cohort, tmp_path, monkeypatch):
    (tmp_path / "maxpool.py").write_text(re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.S)[1])
    monkeypatch.syspath_prepend(tmp_path)
    names = ["mean", "maxpool:Max"]
    settings = api.SweepSettings(**QUICK, method="random", grid={"aggregator": names})
    runs = api.sweep(cohort.folder, tmp_path / "sweep", settings, IN_PROCESS).runs
    assert own_code(run.settings for run in runs) == [tmp_path / "maxpool.py"]
    assert runs[0].predictions != runs[1].predictions
    assert "random aggregator=maxpool:Max" in (tmp_path / "sweep" / "report.html").read_text()

    space = {"aggregator": names, "epochs": [1]}
    settings = api.SearchSettings(
        method="random", budgets=[100], trials=5, confirm_seeds=0, cells_per_bag=4, space=space
    )
    trials = api.tune_budget(cohort.folder, tmp_path / "search", settings, IN_PROCESS).trials
    assert {trial.settings["aggregator"] for trial in trials} == set(names)

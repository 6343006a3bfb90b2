"""The default preset: fine-tuning, successive halving, and joining by votes."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import IN_PROCESS, TINY_ENSEMBLE, write_cells, write_weights

from hemostream import api
from hemostream.api import EnsembleSettings
from hemostream.core.grouping import grouped
from hemostream.ensemble.backbones import Backbone, unturned
from hemostream.ensemble.blends import blend
from hemostream.ensemble.fit import Fit
from hemostream.ensemble.folder import scores_of
from hemostream.ensemble.folds import CHOOSING, TEST
from hemostream.ensemble.learners import Workspace
from hemostream.ensemble.networks import vote_head, votes_of
from hemostream.ensemble.recipes import IMAGE_RECIPES
from hemostream.search_spaces.outcome import Outcome
from hemostream.search_spaces.trials import Trial

FROM_TIMM = ["test_resnet", "test_vit"]


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    return write_cells(tmp_path_factory.mktemp("cells"))


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("weights")
    weights = {name: write_weights(folder / f"{name}.safetensors", name) for name in FROM_TIMM}
    own = {"networks": [*FROM_TIMM, "nin", "all-cnn", "convpool-cnn"], "pretrained": None, "weights": weights}
    return EnsembleSettings(**TINY_ENSEMBLE | own | {"image_size": 32, "epochs": 8, "precision": "float32"})


@pytest.fixture(scope="module")
def finished(images, settings, tmp_path_factory):
    return api.ensemble(images, tmp_path_factory.mktemp("ensemble"), settings, IN_PROCESS)


@pytest.fixture
def workspace(finished, settings):
    return Workspace(settings.with_preset(), finished.folder)


def test_fewer_networks_train_for_longer(finished):
    def epochs(step):
        models = grouped([row for row in finished.curves if row.step == step], lambda row: row.model)
        return {model: max(row.epoch for row in rows) for model, rows in models.items() if model != "ensemble"}

    assert epochs(2) == dict.fromkeys(finished.config["settings"]["networks"], 1) | {"test_vit": 6}
    assert len(epochs(3)) == 3
    assert {count for model, count in epochs(3).items() if model != "se-test_vit"} == {2}
    assert epochs(6) == {f"se-{name}": 6 if name == "test_vit" else 8 for name in finished.config["pair"]}
    assert finished.summary().cross_validation["weighted_f1"] > 0.9


def test_the_pair_is_the_one_whose_votes_add_up_best(finished):
    def log_loss(rows):
        return -np.mean([np.log(row["probabilities"][row["classes"].index(row["label"])]) for row in rows])

    pairs = finished.scored(4)
    assert len(pairs) == 3
    assert min(pairs, key=lambda name: log_loss(pairs[name])) == "se-{}+se-{}".format(*finished.config["pair"])


def test_a_blend_gains_from_other_mistakes_and_nothing_from_the_same(workspace):
    table = workspace.table
    rows = np.flatnonzero(table.folds == CHOOSING)

    def wrong_at(place):
        right = np.where(np.arange(len(rows)) % 4 == place, 0.4, 0.9)[:, None]
        return table.predictions(rows, np.where(np.eye(2)[table.labels[rows]], right, 1 - right))

    mended, lower = blend(table, wrong_at(0), wrong_at(1))
    unmended, higher = blend(table, wrong_at(0), wrong_at(0))
    assert mended.column("predicted") == mended.column("label") != unmended.column("predicted")
    assert lower < higher


def test_the_joining_layers_learn_from_votes_on_images_that_the_branches_held_out(finished, workspace):
    pair = finished.config["pair"]
    trainer = workspace.learner(Fit(pair, True, TEST, IMAGE_RECIPES["tuned"], False)).start(np.random.default_rng(0))
    names = workspace.table.index["image"].to_pylist()
    for at, name in enumerate(pair):
        held_out = {
            row["image"]: row["probabilities"] for row in finished.predictions.where(step=6, model=f"se-{name}")
        }
        votes = trainer.inputs(trainer.rows)[:, 2 * at : 2 * at + 2]
        np.testing.assert_allclose(votes.exp(), [held_out[names[row]] for row in trainer.rows], atol=1e-5)
    assert TEST not in workspace.table.folds[trainer.rows]


def test_a_pretrained_networks_early_layers_learn_slowest(workspace):
    fit = Fit.of_network(workspace.settings, "test_resnet", False, CHOOSING)
    fit = replace(fit, recipe=replace(fit.recipe, weight_decay=0))
    trainer = workspace.learner(fit).start(rng := np.random.default_rng(0))
    network = trainer.network
    torch.nn.init.normal_(network.head.output.weight)
    weights = [*network.backbone.parameters()]
    watched = [weights[0], weights[-1], network.head.output.weight]
    before = [own.detach().clone() for own in watched]
    trainer.step(trainer.rows, rng, 1)
    moved = [float((own.detach() - old).abs().max()) for own, old in zip(watched, before, strict=True)]
    assert moved == pytest.approx([0.3 * 4e-3, 4e-3, 1e-3], rel=1e-2)  # Adam's first step is as long as its rate.


@pytest.mark.parametrize(
    ("tuning", "tuned"), [("frozen", []), ("convolutional", ["test_resnet"]), ("all", ["test_resnet", "test_vit"])]
)
def test_which_pretrained_networks_are_fine_tuned(workspace, tuning, tuned):
    settings = replace(workspace.settings, tuning=tuning)
    assert [name for name in FROM_TIMM if Fit.of_network(settings, name, True, 0).whole] == tuned


def test_early_steps_see_the_centre_and_the_last_see_the_whole_image(workspace):
    settings = replace(workspace.settings, pretrained=[], epochs=4)
    trainer = Workspace(settings, workspace.out).learner(Fit.of_network(settings, "resnet18", True, 0))
    trainer, sides = trainer.start(np.random.default_rng(0)), []
    trainer.network.register_forward_pre_hook(lambda _, inputs: sides.append(inputs[0].shape[2:]))
    by_epoch = []
    for _ in trainer.epochs(0):
        by_epoch.append(set(sides))
        sides.clear()
    assert by_epoch == [{(21, 21)}] * 3 + [{(32, 32)}]


@pytest.mark.parametrize(("search", "other", "chosen"), [("votes", 0.51, 0), ("votes", 0.9, 1), ("head", 0.51, 1)])
def test_a_joining_of_votes_must_clearly_beat_the_first_trial(finished, search, other, chosen):
    found = api.load(finished.folder)
    found.config["settings"]["search"] = search
    found.trials = [Trial(at, {}, Outcome(results={"weighted_f1": f1})) for at, f1 in enumerate([0.5, other])]
    assert found.best_trial().name == chosen


def test_the_rate_rises_and_then_falls():
    assert [IMAGE_RECIPES["tuned"].rate_factor(done) for done in (0.05, 0.1, 0.55, 1)] == pytest.approx(
        [0.5, 1, 0.5, 0]
    )


@torch.no_grad()
def test_with_four_turns_a_mirror_image_gets_the_same_outputs():
    torch.manual_seed(0)
    backbone, pixels = Backbone("test_resnet", True, turns=4).eval(), 255 * torch.rand(2, 3, 40, 32)
    with unturned(backbone):
        assert not torch.allclose(backbone(pixels), backbone(pixels.flip(3)), atol=1e-4)
    torch.testing.assert_close(backbone(pixels), backbone(pixels.flip(3)))


def test_predict_gives_the_tested_models_answers(images, settings, tmp_path):
    found = api.ensemble(images, tmp_path, replace(settings, pair=FROM_TIMM, epochs=16, trials=1), IN_PROCESS)
    rows = {row["image"]: row["p_large"] for row in api.predict(tmp_path, images).rows}
    tested = found.scored(6, test=True)["ensemble"]
    expected = [own[0] for own in tested.column("probabilities")]
    assert [rows[image] for image in tested.column("image")] == pytest.approx(expected, abs=0.03)
    assert np.ptp(expected) > 0.2


def test_a_network_that_trained_for_a_few_steps_predicts_what_it_has_learned(images, tmp_path):
    found = api.ensemble(images, tmp_path, EnsembleSettings(**TINY_ENSEMBLE | {"trials": 1}), IN_PROCESS)
    tested = found.scored(6, test=True)
    assert scores_of(tested["se-all-cnn"])["accuracy"] == scores_of(tested["ensemble"])["accuracy"] == 1


def test_undecided_branches_do_not_make_the_ensemble_sure():
    torch.manual_seed(0)
    head = vote_head(True, 2)
    head.standardise(votes_of(0.5 + 1e-3 * torch.randn(50, 4)))
    torch.nn.init.normal_(head.output.weight)
    assert head(votes_of(torch.tensor([[0.6, 0.4, 0.6, 0.4]]))).softmax(1).max() < 0.8

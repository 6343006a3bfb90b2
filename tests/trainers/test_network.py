import numpy as np
import pytest
import torch
from helpers import make_cohort, quick, replayed
from hypothesis import given
from hypothesis import strategies as st

from hemostream.api import HemostreamError
from hemostream.core import hardware
from hemostream.data.samples import Sample
from hemostream.sim.settings import SimulationSettings
from hemostream.trainers import batches, winograd
from hemostream.trainers.aggregators import AGGREGATORS
from hemostream.trainers.network import AttentionMIL
from hemostream.trainers.recipes import RECIPES
from hemostream.trainers.trainer import Trainer


def network(shape, classes=3, aggregator="attention"):
    torch.manual_seed(0)
    built = AttentionMIL(shape, aggregator)
    built.grow(classes)
    return built


def test_attention_and_pooling_are_equations_1_and_2():
    model = network((7,))
    output = model(torch.randn(1, 5, 7))
    cells, first, second = output.embeddings[0], model.pooling.aggregator.hidden, model.pooling.aggregator.score
    raised = (torch.tanh(cells @ first.weight.T + first.bias) @ second.weight[0]).exp()
    torch.testing.assert_close(output.attention[0], raised / raised.sum())
    torch.testing.assert_close(output.pooled[0], (output.attention[0, :, None] * cells).sum(0))


@pytest.mark.parametrize("aggregator", AGGREGATORS)
@given(st.lists(st.integers(1, 30), min_size=1, max_size=5))
def test_a_bag_gets_the_same_logits_alone_shuffled_or_padded(aggregator, sizes):
    rng, model = np.random.default_rng(0), network((7,), aggregator=aggregator)
    bags = [rng.standard_normal((size, 7)).astype(np.float16) for size in sizes]
    with hardware.autocast(torch.bfloat16):
        batch = batches.whole(bags, np.arange(len(bags)))
    alone = [model(torch.from_numpy(rng.permutation(bag))[None]).logits[0] for bag in bags]
    torch.testing.assert_close(model.to(batch.cells.device)(batch.cells, batch.mask).logits.cpu(), torch.stack(alone))


def test_growing_keeps_the_old_logits():
    model, cells = network((7,)), torch.randn(2, 5, 7)
    before = model(cells).logits
    model.grow(5)
    assert model(cells).logits.shape == (2, 5)
    torch.testing.assert_close(model(cells).logits[:, :3], before)


def test_feature_maps_get_the_papers_network():
    model = network((512, 5, 5))
    assert [tuple(layer.weight.shape) for layer in model.pooling.layers if hasattr(layer, "weight")] == [
        (300, 512, 2, 2),
        (200, 300, 2, 2),
        (100, 200, 2, 2),
    ]
    assert model(torch.randn(1, 3, 512, 5, 5)).pooled.shape == (1, 400)
    with pytest.raises(HemostreamError, match="too small"):
        AttentionMIL((8, 3, 3))


@pytest.mark.parametrize("area", [(4, 4), (5, 5), (7, 7), (4, 6)], ids=str)
def test_convolving_with_fewer_products_gives_torchs_values_and_gradients(area):
    layers, maps = network((16, *area)).pooling.layers, torch.randn(winograd.FEWEST_CELLS, 16, *area)
    assert winograd.pays(maps)
    ours, theirs = winograd.convolved(maps, layers), layers(maps)
    torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=0)
    gradients = (torch.autograd.grad(own.square().sum(), list(layers.parameters())) for own in (ours, theirs))
    for one, other in zip(*gradients, strict=True):
        assert (one - other).norm() < 0.01 * other.norm()


def test_convolving_with_fewer_products_in_bfloat16_is_nearly_as_exact_as_torch():
    layers, maps = network((64, 5, 5)).pooling.layers, torch.randn(winograd.FEWEST_CELLS, 64, 5, 5)
    exact = layers(maps)
    with torch.autocast("cpu"):
        ours, theirs = ((own - exact).norm() for own in (winograd.convolved(maps.bfloat16(), layers), layers(maps)))
    assert ours < 3 * theirs


@given(st.lists(st.integers(1, 30), min_size=1, max_size=5), st.sampled_from([None, 8]))
def test_bags_on_the_device_give_the_batches_that_their_files_do(sizes, count):
    bags = [np.random.default_rng(size).standard_normal((size, 7)).astype(np.float16) for size in sizes]
    index, model = np.arange(len(bags))[::-1], network((7,)).to(hardware.device())
    resident = batches.Resident(bags).draw(index, count, np.random.default_rng(0))
    mapped = batches.sampled(bags, index, count, np.random.default_rng(0)) if count else batches.whole(bags, index)
    torch.testing.assert_close(model(resident.cells, resident.mask).logits, model(mapped.cells, mapped.mask).logits)


@pytest.mark.parametrize("shape", [(7,), (3, 4, 4)], ids=str)
@pytest.mark.parametrize("name", RECIPES)
def test_steps_match_torchs_own_optimisers(name, shape):
    recipe, cells = RECIPES[name], torch.randn(4, 5, *shape)
    ours, theirs = Trainer(network(shape), recipe, torch.float32), network(shape)
    optimiser = (
        torch.optim.AdamW(theirs.parameters(), recipe.learning_rate, weight_decay=0.05)
        if name == "fast"
        else torch.optim.SGD(theirs.parameters(), recipe.learning_rate, momentum=0.9, nesterov=True)
    )

    def loss(model):
        return 100 * (model(cells.to(model.class_biases.device)).logits - 1).square().mean()

    ours.fit([(batches.Step(*[None] * 4), 1)] * 3, lambda _: loss(ours.network), recordable=False)
    for _ in range(3):
        optimiser.zero_grad()
        loss(theirs).backward()
        assert torch.nn.utils.clip_grad_norm_(theirs.parameters(), 5) > 5
        optimiser.step()
    torch.testing.assert_close(ours.network.cpu()(cells).logits, theirs(cells).logits, atol=1e-4, rtol=1e-3)


def test_a_diverging_loss_is_an_error(cohort):
    with pytest.raises(HemostreamError, match="diverged"):
        replayed(cohort, quick(method="finetune", learning_rate=1e12))


def test_the_papers_recipe_fits_a_plainly_separable_cohort(tmp_path):
    """Each class is marked by 3 to 15% of a bag's cells."""
    rng = np.random.default_rng(0)
    types = rng.normal(size=(10, 64))
    samples = [Sample(str(at), str(at), str(at % 4), "train" if at < 80 else "test") for at in range(120)]

    def cells(sample):
        kinds = np.where(rng.random(200) < rng.uniform(0.03, 0.15), 6 + int(sample.label), rng.integers(6, size=200))
        return types[kinds] + rng.normal(size=(200, 64))

    settings = SimulationSettings(method="joint", recipe="paper", classes_per_task=4, precision="float32")
    assert replayed(make_cohort(tmp_path, samples, cells), settings).summary().balanced_accuracy > 0.9

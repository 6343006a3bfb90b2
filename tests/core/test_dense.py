"""oneDNN's dense layer gives what PyTorch's does."""

import pytest
import torch
from torch import nn

from hemostream.core import dense


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="This PyTorch has no oneDNN.")
@pytest.mark.parametrize("shape", [(300, 257), (3, 100, 257), (1, 257)])
@pytest.mark.parametrize("bias", [True, False])
def test_outputs_and_two_orders_of_gradients_agree(monkeypatch, shape, bias):
    monkeypatch.setattr(dense, "_IS_FASTER", True)
    monkeypatch.setattr(dense, "FEWEST_MULTIPLICATIONS", 0)

    def results(kind):
        torch.manual_seed(0)
        layer, inputs = kind(257, 64, bias), torch.randn(shape, requires_grad=True)
        outputs = layer(inputs).relu_()
        first = torch.autograd.grad(outputs.square().mean(), [inputs, *layer.parameters()], create_graph=True)
        return outputs, first, torch.autograd.grad(first[0].square().sum(), layer.weight)

    torch.testing.assert_close(results(dense.Dense), results(nn.Linear))

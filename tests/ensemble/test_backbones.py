import pytest
import torch

from hemostream.ensemble.backbones import Backbone
from hemostream.ensemble.settings import PAPER_NETWORKS


@pytest.mark.parametrize(
    ("name", "width"), list(zip(PAPER_NETWORKS, [2048, 1792, 2048, 4096, 192, 192, 32], strict=True))
)
def test_the_full_networks_have_their_published_widths(name, width):
    with torch.device("meta"):
        backbone = Backbone(name, light=False)
        assert backbone(torch.zeros(2, 3, 250, 200)).shape == (2, width) == (2, backbone.width)


@pytest.mark.parametrize("name", ["dinov2-small", "resnet18", "test_convnext", "test_efficientnet", "test_vit"])
def test_timms_networks_give_one_vector_an_image(name):
    backbone = Backbone(name, light=True, shape=(96, 80))
    assert backbone(torch.zeros(2, 3, 96, 80)).shape == (2, backbone.width)

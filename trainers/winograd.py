"""2 x 2 convolutions of small feature maps with fewer multiplications (Lavin and Gray, 2016).

A convolution multiplies two polynomials, and so needs only their values at as many points as the map has positions:
25 products for a 5 x 5 map, where sliding the kernel takes 64. On two cores, a whole `simulate` on such maps takes
half as long as with `Conv2d`.
"""

from functools import cache
from typing import cast

import torch
from torch import Tensor, nn

from ..core import hardware

LARGEST_SIDE = {torch.float32: 7, torch.bfloat16: 5}
"""The rounding error grows with the side. At 5 it is some 2.5 times a plain convolution's."""
FEWEST_CELLS = 32
"""For fewer, evaluating the kernels costs more than is saved."""


def pays(maps: Tensor) -> bool:
    """On a GPU, cuDNN makes its own choice."""
    return maps.is_cpu and max(maps.shape[2:]) <= LARGEST_SIDE[hardware.product_dtype()] and len(maps) >= FEWEST_CELLS


def convolved(maps: Tensor, layers: nn.Sequential) -> Tensor:
    """maps (cells, channels, height, width) through the convolutions of `layers`, each with its ReLU, flattened."""
    cells, _, height, width = maps.shape
    values = maps.view(-1, height * width).T  # From here on: (positions, cells x channels).
    for layer in (layer for layer in layers if isinstance(layer, nn.Conv2d)):
        of_maps, of_kernels, back = _transforms(height, width, maps.dtype)
        outputs, inputs = layer.weight.shape[:2]
        kernels = (of_kernels @ layer.weight.view(-1, 4).T).view(-1, outputs, inputs)
        products = (of_maps @ values).view(-1, cells, inputs) @ kernels.mT
        sums = (back @ products.flatten(1)).view(-1, cells, outputs)
        values = sums.add(cast(Tensor, layer.bias).to(sums)).relu_().flatten(1)
        height, width = height - 1, width - 1
    return values.T.reshape(cells, -1)


@cache
def _transforms(height: int, width: int, dtype: torch.dtype) -> list[Tensor]:
    """For the maps, for the kernels, and from their products to the result."""
    with torch.inference_mode(False):
        return [torch.kron(*pair).to(dtype) for pair in zip(_along(height), _along(width), strict=True)]


def _along(side: int) -> list[Tensor]:
    """Points spread evenly round the projective line keep these matrices well conditioned."""
    angles = torch.arange(side, dtype=torch.double)[:, None] * torch.pi / side

    def evaluation(terms: int) -> Tensor:
        powers = torch.arange(terms)
        return angles.sin() ** powers * angles.cos() ** (terms - 1 - powers)

    return [part.contiguous() for part in (evaluation(side).inverse().T, evaluation(2), evaluation(side - 1).T)]

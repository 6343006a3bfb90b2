"""Dense layers whose float32 products use all of a processor's vector width.

PyTorch gives them to MKL, which leaves AVX-512 unused on AMD's processors. oneDNN, which PyTorch uses for convolutions
and for bfloat16, is twice as fast there.
"""

from typing import Any

import torch
from torch import Tensor, nn

from . import hardware

FEWEST_MULTIPLICATIONS = 2**22
"""For a smaller product, setting up oneDNN takes longer than it saves."""
_IS_FASTER = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"


class Dense(nn.Linear):
    def forward(self, inputs: Tensor) -> Tensor:
        return linear(inputs, self.weight, self.bias)


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """As `torch.nn.functional.linear`."""
    is_float32 = inputs.dtype == weight.dtype == hardware.product_dtype() == torch.float32
    if not (_IS_FASTER and inputs.is_cpu and is_float32 and inputs.numel() * len(weight) >= FEWEST_MULTIPLICATIONS):
        return nn.functional.linear(inputs, weight, bias)
    outputs: Tensor = _Product.apply(inputs.reshape(-1, inputs.shape[-1]), weight, bias)
    return outputs if inputs.ndim == 2 else outputs.view(*inputs.shape[:-1], -1)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Any:
        context.save_for_backward(inputs, weight)
        return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight = context.saved_tensors
        of_inputs, of_weight, of_bias = context.needs_input_grad
        return (
            linear(gradient, weight.T) if of_inputs else None,
            linear(gradient.T, inputs.T) if of_weight else None,
            gradient.sum(0) if of_bias else None,
        )

"""timm networks with the weights that users bring, in the wrappings that training tools leave round them."""

import difflib
import math
import re
import sys
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import timm
import torch
from torch import Tensor

from ..core.errors import HemostreamError, reason, some
from ..core.tensors import load_pickled

HUB_PREFIXES = ("hf-hub:", "hf_hub:", "local-dir:")
_WRAPPERS = ("teacher", "state_dict_ema", "model_ema", "state_dict", "model_state_dict", "model", "net")
_HEAD = re.compile(r"(\w*head\w*|fc|classifier|projector|predictor|mask_token|aux\w*)(\.|$)", re.IGNORECASE)


def create_network(name: str, weights: str | None, *, pretrained: bool, **options: Any) -> Any:
    if not (weights and pretrained):
        return timm_network(name, pretrained=pretrained, **options)
    network, _ = network_from_file(name, weights, {})
    if not options.get("features_only"):
        return network
    # timm renames the layers of such a network, and so must load them itself.
    overlay = {"state_dict": network.state_dict(), "custom_load": False}
    return timm_network(name, pretrained=True, pretrained_cfg_overlay=overlay, **options)


def timm_network(name: str, **options: Any) -> Any:
    if not timm.is_model(name) and not name.startswith(HUB_PREFIXES):
        similar = difflib.get_close_matches(name, timm.list_models(), 1, 0.8)
        hint = f"Did you mean {similar[0]}?" if similar else "For a weights file, name its architecture too."
        raise HemostreamError(f"timm has no model named {name!r}. {hint}")
    try:
        return timm.create_model(name, **{key: _argument(key, value) for key, value in options.items()})
    except Exception as error:  # The hub client, safetensors and torch share no base class of errors.
        remedy = " Without a network, give a local file with --weights." if isinstance(error, OSError) else ""
        raise HemostreamError(f"timm could not make {name}: {reason(error)}{remedy}") from error


def _argument(key: str, value: Any) -> Any:
    """A layer is given by its class's name in timm or torch."""
    if key.endswith("_layer") and isinstance(value, str):
        name = value.rpartition(".")[2]
        return getattr(timm.layers, name, None) or getattr(torch.nn, name, value)
    return value


def network_from_file(name: str, weights: str, arguments: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The network without a head, and the arguments that only its file showed it to need."""
    network = timm_network(name, pretrained=False, num_classes=0, **arguments)
    state = _without_prefix(_tensors_in(Path(weights)), network.state_dict().keys())
    needed = {key: value for key, value in _arguments_of(state, network).items() if key not in arguments}
    if needed:
        network = timm_network(name, pretrained=False, num_classes=0, **arguments, **needed)
    in_timms_names = getattr(sys.modules[type(network).__module__], "checkpoint_filter_fn", lambda own, _: own)
    try:
        state = in_timms_names(state, network)
    except (AssertionError, KeyError, RuntimeError, ValueError) as error:
        raise HemostreamError(f"{weights} does not hold the weights of {name}: {reason(error)}") from error
    expected = network.state_dict()
    problems = {
        "lacks": [key for key in expected if key not in state and not key.endswith("num_batches_tracked")],
        "also has": [key for key in state if key not in expected and not _HEAD.match(key)],
        "has another shape for": [key for key in state if key in expected and state[key].shape != expected[key].shape],
    }
    if found := [f"{problem} {some(keys, 3)}" for problem, keys in problems.items() if keys]:
        raise HemostreamError(
            f"{weights} does not hold the weights of {name}: it {'; it '.join(found)}. Name its architecture with "
            "--encoder, and what differs from timm's with --encoder-arguments."
        )
    network.load_state_dict(state, strict=False)
    return network, needed


def _tensors_in(path: Path) -> dict[str, Tensor]:
    if not path.is_file():
        raise HemostreamError(f"There is no weights file at {path}.")
    try:
        content = safetensors.torch.load_file(path) if path.suffix == ".safetensors" else load_pickled(path)
        while inner := next((content[key] for key in _WRAPPERS if isinstance(content.get(key), Mapping)), None):
            content = inner
        return {key: value for key, value in content.items() if isinstance(value, Tensor)}
    except Exception as error:  # safetensors and torch share no base class of errors.
        raise HemostreamError(f"{path} cannot be read as weights: {reason(error)}") from error


def _without_prefix(state: dict[str, Tensor], expected: Collection[str]) -> dict[str, Tensor]:
    """The tensors under the prefix, such as `module.backbone.`, below which most have the network's names."""
    if "cls_token" in expected:  # DINOv2's training puts its blocks in chunks.
        state = {re.sub(r"\bblocks\.\d+\.(\d+\.)", r"blocks.\1", key): tensor for key, tensor in state.items()}
    found = Counter(
        key[: cut.end()] for key in state for cut in re.finditer(r"^|\.", key) if key[cut.end() :] in expected
    )
    best = [prefix for prefix, count in found.items() if count == max(found.values())] or [""]
    best = [prefix for prefix in best if "teacher" in prefix] or best
    if len(best) > 1:
        raise HemostreamError(f"The weights file holds several such networks, under {some(best)} Save one by itself.")
    return {key.removeprefix(best[0]): tensor for key, tensor in state.items() if key.startswith(best[0])}


def _arguments_of(state: Mapping[str, Tensor], network: Any) -> dict[str, Any]:
    """Of a vision transformer: LayerScale, and the size of image that its positions are for."""
    own, needed = network.state_dict(), dict[str, Any]()
    if "blocks.0.ls1.gamma" in state and "blocks.0.ls1.gamma" not in own:
        needed["init_values"] = 1e-5
    if "pos_embed" in state and "pos_embed" in own and state["pos_embed"].ndim == 3:
        side = math.isqrt(state["pos_embed"].shape[1])  # A class token or two do not reach the next square.
        if side != network.patch_embed.grid_size[0]:
            needed["img_size"] = side * network.patch_embed.patch_size[0]
    return needed

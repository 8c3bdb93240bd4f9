"""What `streamexec bench --save` wrote, as PyTorch's tensors."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch_networks import EncoderLayer


def weights_of(model: nn.Module) -> list[Tensor]:
    """Parameters and statistics, in the order that streamexec numbers them."""
    return [tensor for tensor in model.state_dict(keep_vars=True).values() if tensor.is_floating_point()]


def packed(weights: list[Tensor], layers: int) -> list[Tensor]:
    """Join the three projections that begin each of an encoder's layers."""
    joined, each = [], len(weights) // layers
    for first in range(0, len(weights), each):
        layer = weights[first : first + each]
        joined += [torch.cat(layer[0:6:2]), torch.cat(layer[1:6:2]), *layer[6:]]
    return joined


class Saved:
    """One result's tensors, with channels second."""

    def __init__(self, path: Path) -> None:
        self.arrays = np.load(path)

    def __getitem__(self, name: str) -> Tensor:
        tensor = torch.from_numpy(self.arrays[name])
        return tensor.movedim(-1, 1) if tensor.ndim == 4 else tensor

    def repeat_into(self, weights: list[Tensor]) -> None:
        """Fill those of a language model, of which only one period is saved."""
        for i, weight in enumerate(weights):
            period = torch.from_numpy(self.arrays[f"weight/{i}"]).to(weight).flatten()
            weight.detach().copy_(period.repeat(weight.numel() // len(period) + 1)[: weight.numel()].view(weight.shape))

    def load_into(self, model: nn.Module) -> nn.Module:
        weights = [self[f"weight/{i}"] for i in range(sum(name.startswith("weight/") for name in self.arrays))]
        if layers := sum(isinstance(module, EncoderLayer) for module in model.modules()):
            weights = packed(weights, layers)
        for theirs, ours in zip(weights_of(model), weights, strict=True):
            theirs.detach().copy_(ours.view(theirs.shape))
        return model

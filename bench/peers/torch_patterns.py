"""The fusion patterns in PyTorch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from method import EPSILON, Case
from torch import Tensor
from torch.nn import functional

DTYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32, "c64": torch.complex64}


@dataclass(frozen=True)
class Pattern:
    """Fresh operands, and the ways to write the work. The fastest spelling stands for the peer."""

    operands: Callable[[], tuple[Tensor, ...]]
    spellings: list[Callable[..., object]]
    fused: Callable[..., object] | None = None
    # around adds to a spelling what torch.compile is not given, such as an optimiser's step.
    around: Callable[[Callable[..., object]], Callable[..., object]] = lambda spelling: spelling
    # replayed is false for work that cannot be captured, and is long enough to hide its launches.
    replayed: bool = True


def normal(case: Case, dims: Sequence[int]) -> Tensor:
    return torch.randn(dims, device="cuda", dtype=DTYPES[case.dtype])


def image(case: Case, dims: Sequence[int]) -> Tensor:
    return normal(case, dims) if case.channels_first else normal(case, dims).movedim(-1, 1)


def channels(case: Case) -> tuple[Tensor, ...]:
    """Scale, offset, mean and variance."""
    return tuple(torch.rand(case.x[-1], device="cuda") + shift for shift in (0.5, -0.5, -0.5, 0.5))


def relu_grad(dy: Tensor, y: Tensor) -> Tensor:
    return torch.ops.aten.threshold_backward(dy, y, 0)


def norm(x: Tensor, scale: Tensor, offset: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
    return functional.relu(functional.batch_norm(x, mean, variance, scale, offset, eps=EPSILON))


def norm_training(x: Tensor, scale: Tensor, offset: Tensor, *_: Tensor) -> Tensor:
    return functional.relu(functional.batch_norm(x, None, None, scale, offset, training=True, eps=EPSILON))


def norm_grad(dy: Tensor, x: Tensor, y: Tensor, scale: Tensor, _: Tensor, mean: Tensor, variance: Tensor) -> object:
    inverse = (variance + EPSILON).rsqrt()
    return torch.ops.aten.native_batch_norm_backward(relu_grad(dy, y), x, scale, None, None, mean, inverse, True, EPSILON, [True] * 3)


def norm_grad_recomputing(dy: Tensor, x: Tensor, _: Tensor, *parameters: Tensor) -> object:
    return norm_grad(dy, x, norm(x, *parameters), *parameters)


def convolution(case: Case) -> Pattern:
    stride, padding = case.spatial(case.stride), case.spatial(case.padding)
    fan_in = case.w[1] * case.w[2] * case.w[3]

    def operands() -> tuple[Tensor, ...]:
        return image(case, case.x), image(case, case.w) * fan_in**-0.5, normal(case, case.w[:1])

    return Pattern(
        operands,
        [lambda x, w, bias: functional.relu(functional.conv2d(x, w, bias, stride, padding))],
        lambda x, w, bias: torch.cudnn_convolution_relu(x, w, bias, stride, padding, (1, 1), 1),
    )


def pattern(case: Case) -> Pattern:
    def images(count: int) -> tuple[Tensor, ...]:
        return tuple(image(case, case.x) for _ in range(count))

    if case.workload == "cba":
        return convolution(case)
    return {
        "addrelu": Pattern(lambda: images(2), [lambda a, b: functional.relu(a + b)]),
        "addnrelugrad": Pattern(lambda: images(3), [lambda a, b, y: relu_grad(a + b, y)]),
        "bna-inference": Pattern(lambda: images(1) + channels(case), [norm]),
        "bna-forward": Pattern(lambda: images(1) + channels(case), [norm_training]),
        "bna-backward": Pattern(lambda: images(3) + channels(case), [norm_grad, norm_grad_recomputing]),
    }[case.workload]

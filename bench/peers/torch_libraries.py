"""The library workloads in PyTorch."""

from collections.abc import Callable

import torch
from method import Case
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch_patterns import DTYPES, Pattern, image, normal


def product(case: Case) -> Pattern:
    return Pattern(
        lambda: (normal(case, case.x), normal(case, case.w)),
        [lambda a, b: (a.mT if case.transpose_a else a) @ (b.mT if case.transpose_b else b)],
    )


def narrow_product(case: Case) -> Pattern:
    def codes(dims: list[int]) -> Tensor:
        x = torch.randn(dims, device="cuda")
        return x.to(torch.float8_e4m3fn) if case.workload == "gemm-fp8" else (32 * x).clamp(-127, 127).to(torch.int8)

    def multiply(a: Tensor, b: Tensor, one: Tensor) -> Tensor:
        return torch._int_mm(a, b.mT) if a.dtype == torch.int8 else torch._scaled_mm(a, b.mT, one, one, out_dtype=torch.bfloat16)

    return Pattern(lambda: (codes(case.x), codes(case.w), torch.ones((), device="cuda")), [multiply])


def convolution(case: Case) -> Pattern:
    stride, padding, dilation, extra = (case.spatial(v) for v in (case.stride, case.padding, case.dilation, case.output_padding))
    settings = (stride, padding, dilation, case.transposed, extra, case.groups)

    def forward(x: Tensor, w: Tensor, _: Tensor | None = None, bias: Tensor | None = None) -> Tensor:
        return torch.ops.aten.convolution(x, w, bias if case.bias else None, *settings)

    def backward(x: Tensor, w: Tensor, dy: Tensor, _: Tensor) -> object:
        return torch.ops.aten.convolution_backward(dy, x, w, None, *settings, [case.kind == "data", case.kind == "filter", False])

    def operands() -> tuple[Tensor, ...]:
        x, w = image(case, case.x), image(case, case.w)
        y = torch.ops.aten.convolution(x, w, None, *settings)
        return x, w, torch.randn_like(y), normal(case, y.shape[1:2])

    return Pattern(operands, [forward if case.kind == "forward" else backward])


def attention(case: Case) -> Pattern:
    def default(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return functional.scaled_dot_product_attention(q, k, v, is_causal=case.causal)

    def cudnn_first(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        with sdpa_kernel([SDPBackend.CUDNN_ATTENTION, SDPBackend.EFFICIENT_ATTENTION], set_priority=True):
            return default(q, k, v)

    return Pattern(lambda: tuple(normal(case, case.x) for _ in range(3)), [default, cudnn_first])


def transform(case: Case) -> Pattern:
    function = torch.fft.fftn if case.dtype == "c64" else torch.fft.rfftn
    return Pattern(lambda: (normal(case, case.x),), [lambda x: function(x, dim=tuple(range(-case.rank, 0)))])


def draw(case: Case) -> Pattern:
    return Pattern(
        lambda: (torch.empty(case.x, device="cuda", dtype=DTYPES[case.dtype]),),
        [Tensor.uniform_ if case.kind == "uniform" else Tensor.normal_],
    )


def on_rows(case: Case) -> Pattern:
    kinds: dict[str, Callable[[Tensor, Tensor, Tensor], object]] = {
        "gelu": lambda x, *_: functional.gelu(x),
        "transpose": lambda x, *_: x.mT.contiguous(),
        "rows": lambda x, *_: x.sum(1),
        "columns": lambda x, *_: x.sum(0),
        "all": lambda x, *_: x.sum(),
        "softmax": lambda x, *_: x.softmax(-1),
        "layernorm": lambda x, scale, offset: functional.layer_norm(x, x.shape[1:], scale, offset),
    }
    return Pattern(lambda: (normal(case, case.x), normal(case, case.x[1:]), normal(case, case.x[1:])), [kinds[case.kind]])


def library(case: Case) -> Pattern:
    if case.workload.startswith("gemm-"):
        return narrow_product(case)
    return {"gemm": product, "conv": convolution, "attention": attention, "fft": transform, "rand": draw}.get(case.workload, on_rows)(case)

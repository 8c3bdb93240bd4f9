"""The fusion patterns, ResNet-50 and BERT in XLA, through JAX. One executable runs every set of operands."""

import itertools
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch
from jax import Array
from method import EPSILON, PATTERNS, Case, Figures, await_turn, median_us, serve

DTYPES = {"f16": jnp.float16, "bf16": jnp.bfloat16, "f32": jnp.float32}
BATCH_AXES = (0, 1, 2)
seeds = itertools.count()


def normal(case: Case, dims: list[int]) -> Array:
    return jax.random.normal(jax.random.key(next(seeds)), dims, DTYPES[case.dtype])


def channels(case: Case) -> tuple[Array, ...]:
    """Scale, offset, mean and variance."""
    return tuple(jax.random.uniform(jax.random.key(next(seeds)), case.x[-1:]) + shift for shift in (0.5, -0.5, -0.5, 0.5))


def norm(x: Array, scale: Array, offset: Array, mean: Array, variance: Array) -> Array:
    return jax.nn.relu((x - mean) * (scale * jax.lax.rsqrt(variance + EPSILON)) + offset).astype(x.dtype)


def norm_training(x: Array, scale: Array, offset: Array, *_: Array) -> tuple[Array, ...]:
    wide = x.astype(jnp.float32)
    mean = wide.mean(BATCH_AXES)
    variance = (wide * wide).mean(BATCH_AXES) - mean * mean
    return norm(x, scale, offset, mean, variance), mean, variance


def norm_grad(dy: Array, x: Array, scale: Array, offset: Array, mean: Array, variance: Array) -> tuple[Array, ...]:
    inverse = jax.lax.rsqrt(variance + EPSILON)
    unit = (x - mean) * inverse
    grad = jnp.where(unit * scale + offset > 0, dy, 0).astype(jnp.float32)
    doffset, dscale = grad.sum(BATCH_AXES), (grad * unit).sum(BATCH_AXES)
    count = x.size // x.shape[-1]
    return (scale * inverse * (grad - (doffset + unit * dscale) / count)).astype(x.dtype), dscale, doffset


def convolve(case: Case, x: Array, w: Array, stride: list[int], padding: list[int]) -> Array:
    layouts, precision = ("NHWC", "OHWI", "NHWC"), "highest" if case.dtype == "f32" else None
    return jax.lax.conv_general_dilated(x, w, stride, [(p, p) for p in padding], dimension_numbers=layouts, precision=precision)


def resnet(case: Case) -> Callable[[Array], Array]:
    """Its norms are folded already, and its weights are constants."""
    generator = np.random.default_rng(0)

    def weights(deviation: float, *dims: int) -> Array:
        # Drawing them on the device would compile a kernel for each shape.
        return jax.device_put(generator.normal(0, deviation, dims).astype(DTYPES[case.dtype]))

    def layer(channels: int, filters: int, window: int, stride: int) -> Callable[[Array], Array]:
        w, bias = weights((window * window * channels) ** -0.5, filters, window, window, channels), weights(0.1, filters)
        return lambda x: convolve(case, x, w, [stride] * 2, [window // 2] * 2) + bias

    def bottleneck(channels: int, width: int, stride: int) -> Callable[[Array], Array]:
        narrow, middle, widen = layer(channels, width, 1, 1), layer(width, width, 3, stride), layer(width, 4 * width, 1, 1)
        shortcut = layer(channels, 4 * width, 1, stride) if channels != 4 * width else jnp.asarray
        return lambda x: jax.nn.relu(widen(jax.nn.relu(middle(jax.nn.relu(narrow(x))))) + shortcut(x))

    stem, head, blocks, channels = layer(3, 64, 7, 2), weights(0.02, 2048, 1000), [], 64
    for stage, count in enumerate([3, 4, 6, 3]):
        for block in range(count):
            blocks.append(bottleneck(channels, 64 << stage, 2 if stage > 0 and block == 0 else 1))
            channels = 256 << stage

    def run(x: Array) -> Array:
        x = jax.lax.reduce_window(jax.nn.relu(stem(x)), -jnp.inf, jax.lax.max, (1, 3, 3, 1), (1, 2, 2, 1), [(0, 0), (1, 1), (1, 1), (0, 0)])
        for block in blocks:
            x = block(x)
        return x.mean((1, 2)) @ head

    return run


def bert(case: Case) -> tuple[Callable[[], tuple[Any, ...]], Callable[..., Array]]:
    """Its weights are operands, which all sets share: as constants they would only make it slower to compile."""
    layers, heads, width, generator = 12, 12, case.x[-1], np.random.default_rng(0)

    def pair(deviation: float, *dims: int) -> tuple[Array, ...]:
        """A matrix or a scale, and what is added after it."""
        drawn = (deviation * generator.standard_normal(dims, np.float32) + (len(dims) == 1), generator.normal(0, 0.1, dims[-1]))
        return tuple(jax.device_put(values.astype(DTYPES[case.dtype])) for values in drawn)

    def linear(x: Array, w: Array, bias: Array) -> Array:
        return jnp.matmul(x, w, precision="highest" if case.dtype == "f32" else None) + bias

    def normalise(x: Array, scale: Array, offset: Array) -> Array:
        return (jax.nn.standardize(x.astype(jnp.float32), epsilon=EPSILON) * scale + offset).astype(x.dtype)

    def run(x: Array, weights: list[list[tuple[Array, ...]]]) -> Array:
        for project, combine, expand, contract, first_norm, second_norm in weights:
            q, k, v = jnp.split(linear(x, *project).reshape(*x.shape[:2], 3 * heads, -1), 3, axis=2)
            y = jax.nn.dot_product_attention(q, k, v, implementation="xla" if case.dtype == "f32" else "cudnn")
            x = normalise(x + linear(y.reshape(x.shape), *combine), *first_norm)
            x = normalise(x + linear(jax.nn.gelu(linear(x, *expand), approximate=False), *contract), *second_norm)
        return x

    products = [(width, 3 * width), (width, width), (width, 4 * width), (4 * width, width)]
    weights = [[*(pair(dims[0] ** -0.5, *dims) for dims in products), pair(0.1, width), pair(0.1, width)] for _ in range(layers)]
    return lambda: (normal(case, case.x), weights), run


def pattern(case: Case) -> tuple[Callable[[], tuple[Array, ...]], Callable[..., object]]:
    """Fresh operands, and the work."""

    def images(count: int) -> tuple[Array, ...]:
        return tuple(normal(case, case.x) for _ in range(count))

    def filters() -> tuple[Array, ...]:
        return normal(case, case.w) * (case.w[1] * case.w[2] * case.w[3]) ** -0.5, normal(case, case.w[:1])

    def layer(x: Array, w: Array, bias: Array) -> Array:
        return jax.nn.relu(convolve(case, x, w, case.spatial(case.stride), case.spatial(case.padding)) + bias)

    if case.workload == "bert":
        return bert(case)
    if case.workload == "resnet50":
        return lambda: images(1), resnet(case)
    patterns: dict[str, tuple[Callable[[], tuple[Array, ...]], Callable[..., object]]] = {
        "cba": (lambda: images(1) + filters(), layer),
        "addrelu": (lambda: images(2), lambda a, b: jax.nn.relu(a + b)),
        "addnrelugrad": (lambda: images(3), lambda a, b, y: jnp.where(y > 0, a + b, 0)),
        "bna-inference": (lambda: images(1) + channels(case), norm),
        "bna-forward": (lambda: images(1) + channels(case), norm_training),
        "bna-backward": (lambda: images(2) + channels(case), norm_grad),
    }
    return patterns[case.workload]


def measure(case: Case) -> Figures:
    if case.workload not in (*PATTERNS, "resnet50", "bert"):
        return Figures()
    await_turn()  # XLA tunes as it compiles.
    operands, work = pattern(case)
    sets = [operands() for _ in range(case.sets)]
    # XLA would merge two runs on the same operands, so the repetition moves out of the executable.
    case = replace(case, runs=case.sets, replays=case.replays * case.runs // case.sets)
    compiled = jax.jit(work)

    def each(sets: list[tuple[Array, ...]]) -> list[object]:
        return [compiled(*one) for one in sets]

    # A whole model is long enough to hide a dispatch, and too large to compile once for each set.
    program = jax.jit(each) if case.workload in PATTERNS else each
    junk = jax.jit(lambda: jnp.zeros(case.flush_bytes, jnp.uint8))
    latest = [jax.block_until_ready(program(sets))]

    def flush() -> None:
        latest[0] = junk()

    def replay() -> None:
        latest[0] = program(sets)

    def reach() -> None:
        # Exporting an array makes the importer's stream wait for it, which is how an event can follow XLA's stream.
        torch.from_dlpack(jax.tree.leaves(latest)[-1])

    with torch.cuda.stream(torch.cuda.Stream()):
        return Figures({"xla": median_us(case, flush, replay, reach)})


if __name__ == "__main__":
    print(f"JAX {jax.__version__}", file=sys.stderr)
    serve(measure)

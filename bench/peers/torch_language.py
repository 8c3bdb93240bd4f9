"""The built-in language models in PyTorch."""

from collections.abc import Callable

import torch
import torch._inductor.config
from method import GPT2_TRAINING, Case
from torch import Tensor, nn
from torch.nn import functional
from torch_patterns import DTYPES, Pattern


def turned(x: Tensor, angles: Tensor) -> Tensor:
    low, high = x.float().chunk(2, dim=-1)
    cos, sin = angles.cos(), angles.sin()
    return torch.cat([low * cos - high * sin, high * cos + low * sin], dim=-1).type_as(x)


class LlamaLayer(nn.Module):  # type: ignore[misc]
    """Its cache has no room to spare, so attention needs no mask."""

    def __init__(self, case: Case) -> None:
        super().__init__()
        width, hidden, heads, key_heads = (case.sizes[name] for name in ("width", "hidden", "heads", "key_heads"))
        self.counts, size, dtype = (heads, key_heads, key_heads), width // heads, DTYPES[case.dtype]

        def product(before: int, after: int) -> nn.Module:
            return nn.Linear(before, after, bias=False, dtype=dtype)

        self.first_norm, self.second_norm = nn.RMSNorm(width, 1e-5, dtype=dtype), nn.RMSNorm(width, 1e-5, dtype=dtype)
        self.project, self.combine = product(width, sum(self.counts) * size), product(width, width)
        self.gate, self.up, self.down = product(width, hidden), product(width, hidden), product(hidden, width)
        self.keys, self.values = (nn.Buffer(torch.randn(case.x[0], key_heads, case.sizes["length"], size, dtype=dtype)) for _ in range(2))

    def weights(self) -> list[Tensor]:
        """In the order that streamexec numbers them."""
        projections = self.project.weight.split([count * self.keys.shape[-1] for count in self.counts])
        later = (self.combine, self.second_norm, self.gate, self.up, self.down)
        return [self.first_norm.weight, *projections, self.keys, self.values, *(module.weight for module in later)]

    def forward(self, x: Tensor, positions: Tensor, angles: Tensor) -> Tensor:
        q, k, v = self.project(self.first_norm(x)).unflatten(2, (sum(self.counts), -1)).transpose(1, 2).split(self.counts, dim=1)
        self.keys[:, :, positions] = turned(k, angles)
        self.values[:, :, positions] = v
        y = functional.scaled_dot_product_attention(turned(q, angles), self.keys, self.values, is_causal=x.shape[1] > 1, enable_gqa=True)
        x = x + self.combine(y.transpose(1, 2).flatten(2))
        normed = self.second_norm(x)
        return x + self.down(functional.silu(self.gate(normed)) * self.up(normed))


class Llama(nn.Module):  # type: ignore[misc]
    def __init__(self, case: Case) -> None:
        super().__init__()
        vocabulary, width, length, dtype = case.sizes["vocabulary"], case.sizes["width"], case.sizes["length"], DTYPES[case.dtype]
        self.embedding = nn.Embedding(vocabulary, width, dtype=dtype)
        self.layers = nn.ModuleList(LlamaLayer(case) for _ in range(case.sizes["layers"]))
        self.norm, self.head = nn.RMSNorm(width, 1e-5, dtype=dtype), nn.Linear(width, vocabulary, bias=False, dtype=dtype)
        pairs = width // case.sizes["heads"] // 2
        self.rates = (5e5 ** -(torch.arange(pairs, dtype=torch.float64) / pairs)).float()
        self.last_positions = torch.arange(length - case.x[1], length)

    def weights(self) -> list[Tensor]:
        return [self.embedding.weight, *(w for layer in self.layers for w in layer.weights()), self.norm.weight, self.head.weight]

    def forward(self, tokens: Tensor, positions: Tensor) -> Tensor:
        x, angles = self.embedding(tokens), positions[:, None] * self.rates
        for layer in self.layers:
            x = layer(x, positions, angles)
        return self.head(self.norm(x[:, -1]))


def new_gpt2(case: Case) -> nn.Module:
    import transformers  # It takes seconds, which no other workload should pay.

    sizes = {
        "vocab_size": "vocabulary",
        "n_embd": "width",
        "n_layer": "layers",
        "n_head": "heads",
        "n_inner": "hidden",
        "n_positions": "length",
    }
    config = transformers.GPT2Config(
        **{theirs: case.sizes[ours] for theirs, ours in sizes.items()}, resid_pdrop=0, embd_pdrop=0, attn_pdrop=0
    )
    return transformers.GPT2LMHeadModel(config).train()


def gpt2_loss(model: nn.Module, tokens: Tensor, labels: Tensor, dtype: torch.dtype, reduction: str = "mean") -> Tensor:
    with torch.autocast(tokens.device.type, dtype, enabled=dtype != torch.float32, cache_enabled=False):
        return functional.cross_entropy(model(tokens, use_cache=False).logits.flatten(0, 1), labels.flatten(), reduction=reduction)


def language(case: Case) -> Pattern:
    def tokens() -> Tensor:
        return torch.randint(case.sizes["vocabulary"], case.x, device="cuda")

    with torch.device("cuda"):
        model = new_gpt2(case) if case.workload.startswith(GPT2_TRAINING) else Llama(case)
    torch._inductor.config.freezing = False
    if isinstance(model, Llama):
        # That option makes a product of one row a reduction, and tunes it.
        torch._inductor.config.coordinate_descent_tuning = case.x == [1, 1]
        return Pattern(lambda: (tokens(), model.last_positions), [lambda *operands: model(*operands).argmax(-1)])

    optimizer = torch.optim.AdamW(model.parameters(), fused=True)

    def around(loss: Callable[..., Tensor]) -> Callable[..., object]:
        def step(*operands: Tensor) -> None:
            with torch.enable_grad():
                loss(*operands).backward()
            optimizer.step()
            optimizer.zero_grad()

        return step

    return Pattern(
        lambda: (tokens(), tokens()), [lambda x, labels: gpt2_loss(model, x, labels, DTYPES[case.dtype])], around=around, replayed=False
    )

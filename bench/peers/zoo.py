"""Models as their libraries define them, with random weights, and their export to ONNX in f16."""

import contextlib
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import transformers
from torch import Tensor, nn


@dataclass(frozen=True)
class Example:
    """A model that takes these inputs in order, and returns a tuple whose first tensor is its result."""

    model: nn.Module
    inputs: dict[str, Tensor]

    def to(self, device: str, dtype: torch.dtype) -> "Example":
        """The model itself is converted."""
        inputs = {name: x.to(device, dtype if x.is_floating_point() else x.dtype) for name, x in self.inputs.items()}
        return Example(self.model.to(device, dtype).eval(), inputs)

    def result(self) -> Tensor:
        return self.model(*self.inputs.values())[0].float().cpu()


class Vision(nn.Module):  # type: ignore[misc]
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: Tensor) -> tuple[Tensor]:
        return (self.model(x),)


class Text(nn.Module):  # type: ignore[misc]
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Tensor, attention_mask: Tensor | None = None) -> tuple[Tensor]:
        return (self.model(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state,)


class Speech(nn.Module):  # type: ignore[misc]
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, sound: Tensor) -> tuple[Tensor]:
        return (self.model(sound).last_hidden_state,)


class NextToken(nn.Module):  # type: ignore[misc]
    """It takes the keys and values of each layer in turn, and returns them longer by one."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Tensor, position: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        cache = transformers.DynamicCache()
        for layer, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(keys, values, layer)
        logits = self.model(input_ids=input_ids, position_ids=position, past_key_values=cache, use_cache=True).logits
        return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))


class DecoderBlock(nn.Module):  # type: ignore[misc]
    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        self.first, self.second = normalised_convolution(before, after), normalised_convolution(after, after)
        self.shortcut = nn.Identity() if before == after else nn.Conv2d(before, after, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x)) + self.shortcut(x)


def normalised_convolution(before: int, after: int) -> nn.Module:
    return nn.Sequential(nn.GroupNorm(32, before), nn.SiLU(), nn.Conv2d(before, after, 3, padding=1))


@dataclass(frozen=True)
class Zoo:
    """A miniature has the same operations as its model, but few layers and small inputs."""

    miniature: bool

    def size(self, full: int, small: int) -> int:
        return small if self.miniature else full

    def tokens(self, batch: int, length: int) -> Tensor:
        return torch.randint(5, 1000, (self.size(batch, min(batch, 2)), self.size(length, min(length, 16))))

    def text(self, kind: Any, layers: int, batch: int, length: int, padded: bool, **settings: Any) -> Example:
        config = kind.config_class(num_hidden_layers=self.size(layers, 2), use_cache=False, **settings)
        inputs = {"input_ids": self.tokens(batch, length)}
        if padded:
            batch, length = inputs["input_ids"].shape
            inputs["attention_mask"] = (torch.arange(length) < torch.randint(length // 2, length + 1, (batch, 1))).long()
        return Example(Text(kind(config)), inputs)

    def llama(self, layers: int, use_cache: bool) -> Any:
        """Llama 3.2 1B."""
        return transformers.LlamaConfig(
            vocab_size=self.size(128256, 1024),
            hidden_size=self.size(2048, 512),
            intermediate_size=self.size(8192, 512),
            num_hidden_layers=self.size(layers, 1),
            num_attention_heads=32,
            num_key_value_heads=8,
            max_position_embeddings=4096,
            tie_word_embeddings=True,
            use_cache=use_cache,
        )

    def llama_prefill(self) -> Example:
        return Example(Text(transformers.LlamaModel(self.llama(4, use_cache=False))), {"input_ids": self.tokens(1, 2048)})

    def decoder(self, config: Any, batch: int = 1) -> Example:
        """One token after 1,024."""
        seen, width = self.size(1024, 16), getattr(config, "head_dim", config.hidden_size // config.num_attention_heads)
        heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
        past = {f"past{i}": torch.randn(batch, heads, seen, width) for i in range(2 * config.num_hidden_layers)}
        inputs = {"input_ids": torch.randint(5, 1000, (batch, 1)), "position": torch.full((batch, 1), seen), **past}
        return Example(NextToken(transformers.AutoModelForCausalLM.from_config(config)), inputs)

    def language(self, kind: Any, layers: int, vocabulary: int, **settings: Any) -> Any:
        return kind(num_hidden_layers=self.size(layers, 2), vocab_size=self.size(vocabulary, 1024), **settings)

    def speech(self, model: nn.Module, batch: int, *shape: int) -> Example:
        return Example(Speech(model), {"sound": torch.randn(self.size(batch, 1), *shape)})

    def relatives(self) -> dict[str, Callable[[], Example]]:
        """Other members of the ten's families."""
        t = transformers
        qwen2 = {"hidden_size": 896, "intermediate_size": 4864, "num_attention_heads": 14, "num_key_value_heads": 2}
        qwen3 = {"hidden_size": 1024, "intermediate_size": 3072, "num_attention_heads": 16, "num_key_value_heads": 8, "head_dim": 128}
        pythia = {"hidden_size": 1024, "intermediate_size": 4096, "num_attention_heads": 16}
        base = {"hidden_size": 768, "intermediate_size": 3072, "num_attention_heads": 12}
        deberta = {"relative_attention": True, "position_buckets": 256, "pos_att_type": ["p2c", "c2p"], "share_att_key": True, **base}
        whisper = t.WhisperConfig(
            d_model=512,
            decoder_layers=1,
            decoder_attention_heads=8,
            encoder_layers=self.size(6, 1),
            encoder_attention_heads=8,
            encoder_ffn_dim=2048,
        )
        return {
            "qwen2-decode": lambda: self.decoder(self.language(t.Qwen2Config, 12, 151936, **qwen2)),
            "qwen3-decode": lambda: self.decoder(self.language(t.Qwen3Config, 12, 151936, **qwen3), batch=4),
            "pythia-decode": lambda: self.decoder(self.language(t.GPTNeoXConfig, 12, 50304, **pythia)),
            "qwen3-prefill": lambda: self.text(t.Qwen3Model, 8, 2, 1024, False, vocab_size=1024, **qwen3),
            "gemma2-prefill": lambda: self.text(t.Gemma2Model, 4, 1, 2048, False, vocab_size=1024, sliding_window=self.size(1024, 8)),
            "phi3-prefill": lambda: self.text(t.Phi3Model, 2, 1, 2048, False, vocab_size=1024, pad_token_id=0),
            "mpnet": lambda: self.text(t.MPNetModel, 12, 16, 256, True),
            "t5-encoder": lambda: self.text(t.T5EncoderModel, 6, 16, 512, True),
            "deberta": lambda: self.text(t.DebertaV2Model, 6, 8, 384, True, vocab_size=1024, **deberta),
            "whisper-encoder": lambda: self.speech(t.WhisperModel(whisper).encoder, 8, 80, 3000),
            "wav2vec2": lambda: self.speech(
                t.Wav2Vec2Model(t.Wav2Vec2Config(num_hidden_layers=self.size(6, 1))), 8, self.size(80000, 4000)
            ),
            "beit-b16": lambda: self.classifier("beit_base_patch16_224", depth=1),
            "pvt-b1": lambda: self.classifier("pvt_v2_b1"),
            "convnextv2-n": lambda: self.classifier("convnextv2_nano", depths=(1, 1, 1, 1)),
            "regnety-3.2": lambda: self.classifier("regnety_032"),
            "mobilenetv3": lambda: self.classifier("mobilenetv3_large_100"),
            "resnext50": lambda: self.classifier("resnext50_32x4d"),
            "densenet121": lambda: self.classifier("densenet121"),
            "mobilevit-s": lambda: self.classifier("mobilevit_s"),
        }

    def classifier(self, name: str, **fewer_layers: Any) -> Example:
        model = timm.create_model(name, **(fewer_layers if self.miniature else {}))
        return Example(Vision(model), {"x": torch.randn(self.size(32, 1), 3, 224, 224)})

    def image_decoder(self) -> Example:
        """That of a latent diffusion model, without its attention."""
        widths = [64, 32] if self.miniature else [512, 512, 256, 128]
        layers = [nn.Conv2d(4, widths[0], 3, padding=1)]
        for stage, (before, after) in enumerate(zip([widths[0], *widths], widths, strict=False)):
            if stage > 0:
                layers += [nn.Upsample(scale_factor=2), nn.Conv2d(before, before, 3, padding=1)]
            layers += [DecoderBlock(before, after), DecoderBlock(after, after)]
        side = self.size(64, 8)
        return Example(Vision(nn.Sequential(*layers, normalised_convolution(widths[-1], 3))), {"x": torch.randn(1, 4, side, side)})

    def example(self, name: str, device: str) -> Example:
        makers: dict[str, Callable[[], Example]] = {
            "llama-decode": lambda: self.decoder(self.llama(16, use_cache=True)),
            "llama-prefill": self.llama_prefill,
            "gpt2": lambda: self.text(transformers.GPT2Model, 12, 8, 1024, padded=False),
            "bert-masked": lambda: self.text(transformers.BertModel, 12, 8, 384, padded=True),
            "modernbert": lambda: self.text(transformers.ModernBertModel, 12, 8, 1000, padded=True),
            "vit-b16": lambda: self.classifier("vit_base_patch16_224", depth=1),
            "swin-t": lambda: self.classifier("swin_tiny_patch4_window7_224", depths=(2, 1, 1, 1)),
            "convnext-t": lambda: self.classifier("convnext_tiny", depths=(1, 1, 1, 1)),
            "efficientnet-b0": lambda: self.classifier("efficientnet_b0"),
            "vae-decoder": self.image_decoder,
            **self.relatives(),
        }
        torch.manual_seed(0)
        with torch.device(device):
            return makers[name]().to(device, torch.float16)


def export(name: str, miniature: bool, device: str, folder: Path) -> None:
    """Write model.onnx, its inputs.npz, and expected.npz with PyTorch's results: exact in float32, and theirs in f16."""
    torch.backends.cudnn.allow_tf32 = False
    with contextlib.redirect_stdout(sys.stderr), torch.no_grad():
        example = Zoo(miniature).example(name, device)
        theirs = example.result()
        np.savez(folder / "expected.npz", theirs=theirs, exact=example.to(device, torch.float32).result())
        example = example.to("cpu", torch.float16)
        torch.cuda.empty_cache()
        np.savez(folder / "inputs.npz", **example.inputs)
        arguments, names = tuple(example.inputs.values()), list(example.inputs)
        torch.onnx.export(example.model, arguments, folder / "model.onnx", input_names=names, output_names=["y"], verbose=False)

"""Models of text."""

import shutil
from pathlib import Path
from typing import Any

import torch
import transformers
from cases import SPREAD, Face, Inputs, export, record, reference, write_json
from huggingface_hub import hf_hub_download
from torch import Tensor, nn

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
AWKWARD = "Où est le café naïve? 東京 costs  $13.50\ta well-known\u00a0price — unbelievably… 😀"
SENTENCES = [
    "A cat is asleep on the sofa.",
    "The central bank raised interest rates by half a point, its third rise this year.",
    AWKWARD,
]
WORDS = ["cat", "bank", "river", "seven", "yellow", "running", "paris", "music", "winter", "bread", "engine", "quiet"]
PROMPT = "The quickest way to learn a language is"


def sentence_case(folder: Path, file: str, spread: float) -> None:
    """A ready ONNX file, with the embeddings that PyTorch makes from the original weights."""
    folder.mkdir()
    for name in file, "config.json", "tokenizer.json":
        shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", name), folder / ("model.onnx" if name == file else name))
    tokenizer = transformers.AutoTokenizer.from_pretrained(MINILM)
    tokens = tokenizer(SENTENCES, padding=True, return_tensors="pt")
    record(folder, tokens, spread=spread)
    states = transformers.AutoModel.from_pretrained(MINILM)(**tokens).last_hidden_state
    embeddings = nn.functional.normalize((states * tokens["attention_mask"][..., None]).sum(1))
    write_json(folder / "pytorch.json", sentences=SENTENCES, tokens=tokenizer(SENTENCES).input_ids, embeddings=embeddings.tolist())

    session = reference(folder)
    means = [torch.from_numpy(session.run(None, dict(tokenizer([word], return_tensors="np")))[0]).sum((0, 1)) for word in WORDS]
    write_json(folder / "onnxruntime.json", words=WORDS, embeddings=nn.functional.normalize(torch.stack(means)).tolist())


def minilm(folder: Path) -> None:
    sentence_case(folder, "onnx/model.onnx", SPREAD)


def minilm_quantised(folder: Path) -> None:
    # Its activations are rounded to 256 levels, so a difference in a last bit can move one by a level, and that moves more.
    # ONNX Runtime's own optimiser changes an element by 0.025 of the largest. The test of single words is the sharp one.
    sentence_case(folder, "onnx/model_quantized.onnx", 0.15)


class Decoder(nn.Module):  # type: ignore[misc]
    """A language model whose cache is inputs and outputs, in the order and with the names that Optimum gives them."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model, config = model, model.config
        self.parts = [f"{layer}.{part}" for layer in range(config.num_hidden_layers) for part in ("key", "value")]
        self.heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
        self.width = config.hidden_size // config.num_attention_heads

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        ids, mask, positions, *past = inputs
        cache = transformers.DynamicCache(zip(past[::2], past[1::2], strict=True))
        logits = self.model(ids, attention_mask=mask, position_ids=positions, past_key_values=cache).logits
        return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))

    def inputs(self, ids: Tensor, seen: int) -> Inputs:
        """The inputs for the tokens after the first few."""
        total = ids.shape[1]
        past = [torch.zeros(1, self.heads, 0, self.width)] * len(self.parts)
        if seen:
            past = list(self(*self.inputs(ids[:, :seen], 0).values())[1:])
        named = {"input_ids": ids[:, seen:], "attention_mask": torch.ones_like(ids), "position_ids": torch.arange(seen, total)[None]}
        return named | {f"past_key_values.{part}": tensor for part, tensor in zip(self.parts, past, strict=True)}


def decoder_case(folder: Path, model: Any, ids: Tensor, **options: Any) -> None:
    """The data sets are the prompt with an empty cache, and its last token after the rest."""
    decoder = Decoder(model.eval())
    example = decoder.inputs(ids, 3)
    axes = {name: {2: "past"} for name in example} | {"input_ids": {1: "new"}, "position_ids": {1: "new"}, "attention_mask": {1: "total"}}
    export(folder, decoder, example, ["logits", *(f"present.{part}" for part in decoder.parts)], axes, **options)
    record(folder, decoder.inputs(ids, 0), decoder.inputs(ids, ids.shape[1] - 1))


def continuation(folder: Path, name: str, *files: str, count: int = 24) -> tuple[Any, Tensor]:
    """Write PyTorch's greedy text beside the model's files, and return the model and the prompt's tokens."""
    folder.mkdir()
    for file in "config.json", "tokenizer.json", *files:
        shutil.copyfile(hf_hub_download(name, file), folder / file)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    ids = tokenizer(PROMPT, return_tensors="pt").input_ids
    tokens = model.generate(ids, max_new_tokens=count, do_sample=False)[0, ids.shape[1] :]
    turn = [{"role": "user", "content": AWKWARD}]
    encoded = tokenizer.apply_chat_template(turn, add_generation_prompt=True) if tokenizer.chat_template else tokenizer(AWKWARD)
    answer = {"prompt": PROMPT, "tokens": tokens.tolist(), "text": tokenizer.decode(tokens)}
    write_json(folder / "pytorch.json", **answer, awkward=AWKWARD, encoded=encoded.input_ids)
    return model, ids


def gpt2(folder: Path) -> None:
    decoder_case(folder, *continuation(folder, "openai-community/gpt2"), dynamo=True)


def checkpoint(folder: Path) -> None:
    """SmolLM2 as it is published, which is not as ONNX."""
    # The example multiplies in the checkpoint's bfloat16, and the next token wins by less than that type can tell.
    continuation(folder, SMOLLM2, "model.safetensors", "tokenizer_config.json", count=12)


def smollm2(folder: Path) -> None:
    decoder_case(folder, *continuation(folder, SMOLLM2), dynamo=True)


def t5(folder: Path) -> None:
    """The decoder is given PyTorch's own translation, so its logits choose each next token of that."""
    name = "google-t5/t5-small"
    model = transformers.T5ForConditionalGeneration.from_pretrained(name)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    ids = tokenizer("translate English to German: The house is near the old bridge.", return_tensors="pt").input_ids
    tokens = model.generate(ids, max_new_tokens=24, do_sample=False)
    inputs = {"input_ids": ids, "decoder_input_ids": tokens[:, :-1]}
    export(folder, Face(model, list(inputs), ["logits"], use_cache=False), inputs, ["logits"], dynamo=True)
    record(folder, inputs)


SMALL_DECODER = {
    "vocab_size": 512,
    "hidden_size": 128,
    "intermediate_size": 256,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "initializer_range": 0.1,
}


def llama23(folder: Path) -> None:
    """Random weights, in the opset that has Attention, RMSNormalization and RotaryEmbedding."""
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**SMALL_DECODER))
    decoder_case(folder, model, torch.randint(512, (1, 9)), dynamo=True, opset_version=23)


def mixtral(folder: Path) -> None:
    """Random weights, and two experts of four for each token."""
    config = transformers.MixtralConfig(**SMALL_DECODER, num_local_experts=4, experts_implementation="batched_mm")
    decoder_case(folder, transformers.MixtralForCausalLM(config), torch.randint(512, (1, 9)), dynamo=True)


def embedding_bag(folder: Path) -> None:
    """Random weights. The second set has an empty bag."""
    sets = [{"ids": torch.randint(50, (23,)), "offsets": torch.tensor([0, 1, 7, 9, 15, 22])}]
    sets.append({"ids": torch.randint(50, (11,)), "offsets": torch.tensor([0, 3, 3, 9])})
    export(folder, nn.EmbeddingBag(50, 8, mode="sum"), sets[0], ["sums"], {"ids": {0: "ids"}, "offsets": {0: "bags"}})
    record(folder, *sets)

"""Models of speech: a Piper voice says a sentence, and Whisper writes it down."""

import functools
import json
import shutil
from pathlib import Path
from typing import Any

import onnxruntime
import torch
import transformers
from cases import Inputs, export, record, write_json
from huggingface_hub import hf_hub_download
from torch import Tensor, nn

WHISPER = "openai/whisper-tiny"
# "The weather is cold today, so we will stay at home."
PHONEMES = "ðə wˈɛðɚɹ ɪz kˈoʊld tədˈeɪ, sˌoʊ wiː wɪl stˈeɪ æt hˈoʊm."


def voice() -> tuple[str, Inputs]:
    """The voice's file, and inputs that ask it for the sentence with no noise, so that each run says it alike."""
    path = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    numbers = json.loads(Path(hf_hub_download("rhasspy/piper-voices", path + ".json")).read_bytes())["phoneme_id_map"]
    ids = [number for symbol in "_".join(f"^{PHONEMES}$") for number in numbers[symbol]]
    inputs = {"input": torch.tensor([ids]), "input_lengths": torch.tensor([len(ids)]), "scales": torch.tensor([0.0, 1.0, 0.0])}
    return hf_hub_download("rhasspy/piper-voices", path), inputs


def piper(folder: Path) -> None:
    path, inputs = voice()
    folder.mkdir()
    shutil.copyfile(path, folder / "model.onnx")
    # Its 132 convolutions gather more rounding error than usual.
    record(folder, inputs, spread=5e-4)


@functools.cache
def speech() -> Tensor:
    """The sentence at 16 kHz, with silence up to the 30 seconds that Whisper takes."""
    path, inputs = voice()
    spoken = torch.from_numpy(onnxruntime.InferenceSession(path).run(None, {name: x.numpy() for name, x in inputs.items()})[0]).flatten()
    length = len(spoken) * 16000 // 22050
    return nn.functional.pad(torch.fft.irfft(torch.fft.rfft(spoken), length), (0, 30 * 16000 - length))[None]


class LogMel(nn.Module):  # type: ignore[misc]
    """Whisper's front end."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("window", torch.hann_window(400))
        self.register_buffer("filters", torch.from_numpy(transformers.WhisperFeatureExtractor().mel_filters.T).float())

    def forward(self, audio: Tensor) -> Tensor:
        power = torch.stft(audio, 400, 160, window=self.window, return_complex=False)[:, :, :-1].square().sum(-1)
        levels = (self.filters @ power).clamp(min=1e-10).log10()
        return (levels.maximum(levels.max() - 8) + 4) / 4


class WhisperEncoder(nn.Module):  # type: ignore[misc]
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.encoder = model.model.encoder

    def forward(self, features: Tensor) -> Tensor:
        return self.encoder(features).last_hidden_state


class WhisperDecoder(nn.Module):  # type: ignore[misc]
    """It returns the logits of the next token."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.decoder, self.head = model.model.decoder, model.proj_out

    def forward(self, *inputs: Tensor) -> Tensor:
        ids, states = inputs
        return self.head(self.decoder(ids, encoder_hidden_states=states, use_cache=False).last_hidden_state[:, -1])


def whisper(folder: Path) -> None:
    """Three cases, each of which feeds the next."""
    model = transformers.WhisperForConditionalGeneration.from_pretrained(WHISPER)
    processor = transformers.WhisperProcessor.from_pretrained(WHISPER)

    export(folder / "log-mel", LogMel(), {"audio": speech()}, ["features"])
    # Here ONNX Runtime's own result is 1.8e-3 of the largest element away from that of float64.
    (features,) = record(folder / "log-mel", {"audio": speech()}, spread=4e-3)
    export(folder / "encoder", WhisperEncoder(model), {"features": features}, ["states"])
    # Here it is 1.2e-4 away.
    (states,) = record(folder / "encoder", {"features": features}, spread=2e-4)
    start = processor.tokenizer.convert_tokens_to_ids(["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"])
    inputs = {"input_ids": torch.tensor([start]), "states": states}
    export(folder / "decoder", WhisperDecoder(model), inputs, ["logits"], {"input_ids": {1: "tokens"}}, dynamo=True)
    record(folder / "decoder", inputs)

    own_features = processor(speech()[0].numpy(), sampling_rate=16000, return_tensors="pt").input_features
    tokens = model.generate(own_features, language="en", task="transcribe")[0].tolist()
    write_json(folder / "pytorch.json", tokens=[*tokens, processor.tokenizer.eos_token_id], text=processor.decode(tokens))

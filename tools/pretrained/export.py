"""Download models from Hugging Face, and export them with reference results for the tests. What is there already is kept."""

import argparse
import shutil
import time
from pathlib import Path

import images
import quantised
import speech
import text
import torch

IN_CI = [text.minilm, text.minilm_quantised, text.gpt2, text.checkpoint, images.resnet18, speech.whisper]
IN_CI += [text.embedding_bag, images.retinanet]
OTHERS = [text.smollm2, text.t5, text.llama23, text.mixtral, speech.piper]
OTHERS += [images.detr, images.dinov2, images.sam, images.rtdetr, images.faster_rcnn]
OTHERS += [quantised.bert_quantised, quantised.llama_quantised, quantised.resnet_quantised]
MODELS = {write.__name__: write for write in IN_CI + OTHERS}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("folder", type=Path, help="gets a folder for each model")
    parser.add_argument("models", nargs="*", choices=[*MODELS, "all"], help="by default, those that CI tests")
    options = parser.parse_args()
    names = list(MODELS) if "all" in options.models else options.models or [write.__name__ for write in IN_CI]

    torch.set_grad_enabled(False)
    options.folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        if (options.folder / name).exists():
            continue
        start, partial = time.monotonic(), options.folder / f".{name}.partial"
        shutil.rmtree(partial, ignore_errors=True)
        torch.manual_seed(0)
        MODELS[name](partial)
        partial.rename(options.folder / name)
        print(f"{name}: {time.monotonic() - start:.0f} s")


if __name__ == "__main__":
    main()

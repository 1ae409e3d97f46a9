"""The calls to a pretrained model. This is the only module that imports PyTorch."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
import transformers
from PIL import Image

from afield.arrays import Array
from afield.errors import InputError

LONGEST_TEXT = 512  # tokens, for a model that states no length


class PhotoEncoder:
    """Photos to vectors: a transformer's class token, or else the mean of the last layer."""

    def __init__(self, name: str, device: str | None) -> None:
        with _loading(name, "photos"):
            self._processor = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
            self._model = _load_model(name, "vision_model")
        _move(self._model, device)
        weights = [weight for weight, _ in self._model.named_parameters()]
        self._has_class_token = any(weight.endswith(("cls_token", "class_embedding")) for weight in weights)

    @torch.inference_mode()
    def __call__(self, photos: Sequence[Image.Image]) -> Array:
        pixels = self._processor(images=list(photos), return_tensors="pt")["pixel_values"]
        hidden = self._model(pixel_values=pixels.to(self._model.device)).last_hidden_state
        if hidden.ndim == 4:
            return hidden.mean(dim=(2, 3)).cpu().numpy()
        return (hidden[:, 0] if self._has_class_token else hidden.mean(dim=1)).cpu().numpy()


class TextEncoder:
    """Texts to vectors: the mean of the last layer over a text's tokens."""

    def __init__(self, name: str, device: str | None) -> None:
        with _loading(name, "text"):
            self._model = _load_model(name, "text_model")
            if self._model.main_input_name != "input_ids" or self._model.config.is_encoder_decoder:
                raise ValueError("It is not a text encoder")
            self._tokenizer: Any = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
            if self._tokenizer.pad_token is None:
                raise ValueError("It is not a text encoder")
            self.longest = min(self._tokenizer.model_max_length, _trained_length(name) or LONGEST_TEXT)
        _move(self._model, device)
        self.texts_cut = 0

    @torch.inference_mode()
    def __call__(self, texts: Sequence[str]) -> Array:
        tokens = self._tokenizer(
            list(texts), padding=True, truncation=True, max_length=self.longest, return_tensors="pt"
        )
        tokens = tokens.to(self._model.device)
        mask = tokens["attention_mask"]
        self.texts_cut += int((mask.sum(dim=1) == self.longest).sum())
        hidden = self._model(**tokens).last_hidden_state
        return ((hidden * mask[..., None]).sum(dim=1) / mask.sum(dim=1, keepdim=True)).cpu().numpy()


def _trained_length(name: str) -> int | None:
    """A sentence-transformers model states how many tokens it is for, which may be fewer than it can take."""
    with suppress(OSError):
        settings = transformers.utils.cached_file(name, "sentence_bert_config.json")
        return json.loads(Path(str(settings)).read_bytes()).get("max_seq_length")
    return None


def _load_model(name: str, tower: str) -> Any:
    """The model or, if it pairs photos with text as CLIP does, one of its towers. It runs no code of its own."""
    model = transformers.AutoModel.from_pretrained(name, trust_remote_code=False)
    return getattr(model, tower, model).float().eval()


def _move(model: Any, device: str | None) -> None:
    best = torch.accelerator.current_accelerator(check_available=True) or "cpu"
    try:
        model.to(device or best)
    except (AssertionError, ImportError, RuntimeError) as error:
        raise InputError(f"Cannot use the device {device or best!r}: {_first_line(error)}. Try 'cpu'.") from error


@contextmanager
def _loading(name: str, kind: str) -> Iterator[None]:
    """Load without transformers' bars and its lists of unused weights, and turn a failure into bad input."""
    logging = transformers.utils.logging
    verbosity = logging.get_verbosity()
    had_bars = logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except (ImportError, OSError, ValueError) as error:
        raise InputError(
            f"Cannot load {name!r} as a model for {kind}: {_first_line(error)}. Name a model on the Hugging Face hub, "
            "which needs a connection the first time, or a folder that holds one."
        ) from error
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].rstrip(". ")

"""Convpaint with its DINOv2 preset: its own features, CatBoost classifier and defaults."""

import exchange
import numpy as np
import torch
import transformers
from napari_convpaint import ConvpaintModel
from napari_convpaint.feature_extractors.dino import Dinov2Features

_WEIGHTS = "facebook/dinov2-with-registers-small"
_REVISION = "0d9846e56b43a21fa46d7f3f5070f0506a5795a9"


class Dinov2(torch.nn.Module):
    """The network that Convpaint asks `torch.hub` for, from its makers' release on Hugging Face.

    `torch.hub` would download and run unpinned code from a Git repository.
    """

    def __init__(self) -> None:
        super().__init__()
        self.network = transformers.AutoModel.from_pretrained(_WEIGHTS, revision=_REVISION)

    def forward_features(self, images: torch.Tensor) -> dict[str, torch.Tensor]:
        """Return the patches' tokens, which follow the class token and the registers."""
        first_patch = 1 + self.network.config.num_register_tokens
        return {"x_norm_patchtokens": self.network(images).last_hidden_state[:, first_patch:]}


def channels_first(image: np.ndarray) -> np.ndarray:
    """Return ``(channels, y, x)``, or ``(y, x)`` for a grey image."""
    return image[..., 0] if image.shape[-1] == 1 else np.moveaxis(image, -1, 0)


def _channel_mode(image: np.ndarray) -> str:
    if image.ndim == 2:
        return "single"
    return "rgb" if len(image) == 3 else "multi"


def fit(image: np.ndarray, mask: np.ndarray) -> ConvpaintModel:
    """Learn from every scribbled pixel."""
    model = ConvpaintModel(fe_name="dinov2_small-reg", channel_mode=_channel_mode(image))
    model.train(image, mask, fe_use_device="cpu", clf_use_device="cpu")
    return model


def predict(model: ConvpaintModel, image: np.ndarray) -> np.ndarray:
    """Label every pixel. Convpaint computes the features again here."""
    return model.segment(image, fe_use_device="cpu")


if __name__ == "__main__":
    network = Dinov2().eval()
    Dinov2Features.create_model = staticmethod(lambda name: network)
    exchange.run(channels_first, fit, predict)

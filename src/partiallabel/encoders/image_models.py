"""A pretrained image model as a module that gives one vector per image."""

import inspect
from typing import Any

import torch
from torch import Tensor, nn

from partiallabel.encoders import hub
from partiallabel.errors import InputError

# In these families the pooler is a layer that only one pretraining task used.
_POOLER_UNWANTED = ("vit", "deit")


class PooledImageModel(nn.Module):
    """A module from pixels between 0 and 1, of shape (n, 3, side, side), to a vector per image.

    The vector is the pooler's output, or else the class token, or else the mean of the tokens.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, name: str, revision: str, **options: Any) -> None:
        super().__init__()
        settings = hub.image_settings(name, revision)
        model, has_pooler = hub.load_model(name, revision, **options)
        self.name, self.model = name, getattr(model, "vision_model", model)
        for statistic in ("mean", "std"):
            self.register_buffer(statistic, torch.tensor(settings[statistic]).view(1, -1, 1, 1))
        self._flips = settings.get("flips", False)
        self._pools = has_pooler and settings["family"] not in _POOLER_UNWANTED
        self._has_class_token = any("cls_token" in key for key in self.model.state_dict())
        any_side, arguments = "interpolate_pos_encoding", inspect.signature(self.model.forward)
        self._options = {any_side: True} if any_side in arguments.parameters else {}
        if settings["family"] == "dinov2":
            # Only the class token is read, so the last block's MLP can skip the other tokens.
            model.encoder.layer[-1].mlp.register_forward_pre_hook(_class_token_only)

    def forward(self, pixels: Tensor) -> Tensor:
        pixels = pixels.flip(1) if self._flips else pixels
        output = self.model(pixel_values=(pixels - self.mean) / self.std, **self._options)
        if self._pools and (pooled := getattr(output, "pooler_output", None)) is not None:
            return torch.flatten(pooled, 1)
        hidden: Tensor = output.last_hidden_state
        if hidden.ndim == 4:
            return hidden.mean(dim=(2, 3))
        return hidden[:, 0] if self._has_class_token else hidden.mean(dim=1)

    def example(self, side: int) -> dict[str, Tensor]:
        """Return an example input, or raise an `InputError` if the model refuses that side."""
        try:
            with torch.no_grad():
                self(pixels := torch.zeros(1, 3, side, side))
        except Exception as error:
            raise InputError(
                f"{self.name} does not take images of {side} pixels ({error}). Leave image_size "
                "unset, or choose another --encoder."
            ) from error
        return {"pixels": pixels}


def _class_token_only(module: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor]:
    return (inputs[0][:, :1],)


@torch.inference_mode()
def embed_captions(name: str, revision: str, captions: list[str]) -> Tensor:
    """Embed captions by the text half of SigLIP or CLIP, in the space of `PooledImageModel`."""
    model, tokenizer = hub.load_model(name, revision)[0], hub.load_tokenizer(name, revision)
    # All were trained on lower case, but SigLIP 2's published tokenizer leaves the case alone.
    captions = [caption.lower() for caption in captions]
    # SigLIP reads the last position, and was trained with full padding.
    length = model.config.text_config.max_position_embeddings
    ids = torch.tensor(
        tokenizer(captions, padding="max_length", truncation=True, max_length=length).input_ids
    )
    vectors = torch.cat([model.text_model(input_ids=part).pooler_output for part in ids.split(32)])
    if not hasattr(model, "visual_projection"):
        return vectors
    return nn.functional.normalize(model.text_projection(vectors)) @ model.visual_projection.weight

"""A pretrained text model as a module that gives one vector per text.

A model for sentence-transformers lists its pooling and later layers in `modules.json`. They are
read here, because that library takes seconds longer to import, and imports the classes that the
file names.
"""

import inspect
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from partiallabel.encoders import hub
from partiallabel.errors import InputError

# Poolings are joined in this order. Each maps to the flag that older files have for it.
_POOLINGS = {
    "cls": "cls_token",
    "max": "max_tokens",
    "mean": "mean_tokens",
    "mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "weightedmean": "weightedmean_tokens",
    "lasttoken": "lasttoken",
}
_ACTIVATIONS = {kind.__name__: kind for kind in (nn.Identity, nn.Tanh, nn.ReLU, nn.GELU, nn.SiLU)}


class _Normalize(nn.Module):
    def forward(self, vectors: Tensor) -> Tensor:
        return nn.functional.normalize(vectors, dim=1)


class PooledTextModel(nn.Module):
    """A module from token ids to a vector per text.

    It pools by the model's own modules, or else takes the mean of the hidden states. CLIP gives the
    state of its end token.

    Parameters
    ----------
    own_modules
        Whether `modules.json` is followed.
    prompt_tokens
        How many tokens come before the text.
    """

    def __init__(self, name: str, revision: str, own_modules: bool, prompt_tokens: int) -> None:
        super().__init__()
        model, _ = hub.load_model(name, revision)
        self._is_clip = model.config.model_type in ("clip", "clip_text_model")
        takes_text = "input_ids" in inspect.signature(model.forward).parameters
        if self._is_clip:
            model = getattr(model, "text_model", model)
        elif hasattr(model, "vision_model") or not takes_text:
            raise InputError(
                f"{name} does not take text alone. Leave --encoder out, or name a sentence model."
            )
        self.model = model.get_encoder() if model.config.is_encoder_decoder else model
        self.layers, self._poolings, self._skipped = nn.Sequential(), ["mean"], 0
        modules = hub.optional_json(name, revision, "modules.json") if own_modules else None
        with hub.fetching(name):
            for module in (modules or ())[1:]:
                self._add(module, name, revision, prompt_tokens)

    def _add(self, module: dict[str, Any], name: str, revision: str, prompt_tokens: int) -> None:
        kind, folder = module["type"].rpartition(".")[2], module["path"]
        if kind == "Normalize":
            self.layers.append(_Normalize())
            return
        config = hub.optional_json(name, revision, f"{folder}/config.json")
        if kind == "Pooling":
            flagged = [
                mode for mode, flag in _POOLINGS.items() if config.get(f"pooling_mode_{flag}")
            ]
            named = config.get("pooling_mode", flagged or "mean")
            self._poolings = [named] if isinstance(named, str) else named
            self._skipped = 0 if config.get("include_prompt", True) else prompt_tokens
        elif kind == "Dense" and not config.get("use_residual"):
            linear = nn.Linear(config["in_features"], config["out_features"], config["bias"])
            weights = load_file(hub.file_of(name, revision, f"{folder}/model.safetensors"))
            nn.ModuleDict({"linear": linear}).load_state_dict(weights)
            activation = _ACTIVATIONS[config["activation_function"].rpartition(".")[2]]
            self.layers.extend([linear, activation()])
        else:
            raise InputError(
                f"{name} needs a {kind} module, which is not supported. Name another model."
            )

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        output = self.model(input_ids=input_ids, attention_mask=attention_mask)
        if self._is_clip:
            return output.pooler_output
        place = attention_mask.cumsum(1)[..., None].to(output[0].dtype)
        mask = attention_mask[..., None] * (place > self._skipped).to(place.dtype)
        pooled = [_pooled(kind, output[0], mask, place) for kind in self._poolings]
        return self.layers(torch.cat(pooled, dim=1))


def _pooled(kind: str, hidden: Tensor, mask: Tensor, place: Tensor) -> Tensor:
    """Pool each text's hidden states into one vector. `place` counts its tokens from 1."""
    if kind == "max":
        return hidden.masked_fill(mask == 0, -1e9).amax(dim=1)
    weights = {
        "cls": mask * (mask.cumsum(1) == 1),
        "lasttoken": mask * (place == place[:, -1:]),
        "weightedmean": mask * place,
        "mean": mask,
        "mean_sqrt_len_tokens": mask,
    }[kind]
    total = weights.sum(1).clamp(min=1)
    return (hidden * weights).sum(1) / (total.sqrt() if kind == "mean_sqrt_len_tokens" else total)

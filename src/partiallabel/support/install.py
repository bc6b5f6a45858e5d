"""What this install can do. `partiallabel-lite` leaves out PyTorch and the packages around it."""

from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec

from partiallabel.errors import MissingPackageError, listing

_COMMAND = 'pip install "partiallabel-lite[full]"'
# Texts and images need all of these. A network on a table needs only torch.
_BACKBONE_MODULES = (
    "huggingface_hub",
    "onnxscript",
    "py3langid",
    "sentencepiece",
    "timm",
    "tokenizers",
    "torch",
    "torchvision",
    "transformers",
)


@cache
def _is_installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ImportError:  # An import hook may refuse the module.
        return False


def has_torch() -> bool:
    """Return whether PyTorch is installed, without importing it."""
    return _is_installed("torch")


def require_torch(purpose: str, alternative: str = "") -> None:
    """Stop unless PyTorch is installed. `purpose` is the subject of the message."""
    if not has_torch():
        raise _missing(purpose, "PyTorch", alternative)


def require_backbones(purpose: str, alternative: str = "") -> None:
    """Stop unless the packages for texts and images are installed."""
    if not all(map(_is_installed, _BACKBONE_MODULES)):
        raise _missing(purpose, "PyTorch and the packages for pretrained models", alternative)


def _missing(purpose: str, packages: str, alternative: str) -> MissingPackageError:
    remedy = f"Run `{_COMMAND}`" + (f", or {alternative}." if alternative else ".")
    return MissingPackageError(
        f"{purpose} needs {packages}, which partiallabel-lite leaves out. {remedy}"
    )


def untried_sentence(names: Sequence[str]) -> str:
    """Return the sentence that names the trials which a fit without PyTorch left out."""
    return (
        f"The fit ran without PyTorch, so auto did not try {listing(names, len(names))}. The full "
        f"install may give other labels. To get it, run `{_COMMAND}`."
    )

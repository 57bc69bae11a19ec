"""Strict loading of transformers models from a directory or a hub id."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from l2s_dub.errors import DubError, get_first_error_line
from l2s_dub.utils.download import cap_hub_timeout
from l2s_dub.utils.optional_imports import import_optional_module

OPTIONAL_WEIGHT_KEYS = {"masked_spec_embed"}  # used only in pretraining
MAX_REPORTED_KEYS = 5


@contextmanager
def guard_model_loading(subject: str, model_description: str, remedy: str, extra: str) -> Iterator[Any]:
    """Yield the transformers module, and convert any exception in the block to a DubError.

    The error names `subject`, `model_description` and `remedy`. `extra` is suggested if transformers is missing.
    """
    transformers = import_optional_module("transformers", extra)
    cap_hub_timeout()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        yield transformers
    except Exception as error:  # Each file format's parser, and the hub's HTTP client, has its own exception types.
        cause = f"{model_description} cannot be loaded ({get_first_error_line(error)})"
        raise DubError(subject, cause, remedy) from error


def load_complete_model(model_class: Any, source: str) -> Any:
    """Load a float32 `model_class` from `source`. Raises ValueError if weights are missing.

    By default, transformers would initialize missing weights randomly and offer to run the repository's code.
    """
    model, loading_info = model_class.from_pretrained(
        source, output_loading_info=True, weights_only=True, trust_remote_code=False
    )
    missing_keys = sorted(set(loading_info["missing_keys"]) - OPTIONAL_WEIGHT_KEYS)
    if missing_keys:
        raise ValueError(f"weights are missing: {', '.join(missing_keys[:MAX_REPORTED_KEYS])}")
    return model.float()

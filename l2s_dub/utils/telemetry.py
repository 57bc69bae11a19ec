"""Opt-out settings for the dependencies that report usage by default."""

import os

OPT_OUT_VARIABLES = {
    # ONNX Runtime creates a device id and an event store in the user's cache directory.
    "ORT_DISABLE_TELEMETRY": "1",
    # pyannote.audio exports OpenTelemetry traces.
    "PYANNOTE_METRICS_ENABLED": "false",
    # huggingface_hub, hf-xet and transformers add usage data to their requests.
    "HF_HUB_DISABLE_TELEMETRY": "1",
    # transformers asks a hub service to convert a repository that has no safetensors file.
    "DISABLE_SAFETENSORS_CONVERSION": "true",
}


def disable_telemetry() -> None:
    """Set `OPT_OUT_VARIABLES` for this process and its children.

    Most are read once, when their library is imported, so this must run before any dependency is imported.
    """
    os.environ.update(OPT_OUT_VARIABLES)

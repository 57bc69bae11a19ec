"""Gives muted footage its speech back. The names below are the whole public API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from l2s_dub.errors import DubError, UnreadableError, UsageError
from l2s_dub.options import Options
from l2s_dub.progress import Progress
from l2s_dub.results import Line, Plan, Word
from l2s_dub.utils.telemetry import disable_telemetry

if TYPE_CHECKING:
    from l2s_dub.adaptation.api import adapt
    from l2s_dub.adaptation.results import AdaptationResult
    from l2s_dub.export.line_file import save_lines
    from l2s_dub.export.markers import save_markers
    from l2s_dub.export.subtitles import save_subtitles
    from l2s_dub.pipeline.dubber import Dubber, dub
    from l2s_dub.pipeline.voice_export import save_voice

disable_telemetry()

__all__ = [
    "AdaptationResult",
    "DubError",
    "Dubber",
    "Line",
    "Options",
    "Plan",
    "Progress",
    "UnreadableError",
    "UsageError",
    "Word",
    "adapt",
    "dub",
    "save_lines",
    "save_markers",
    "save_subtitles",
    "save_voice",
]
LAZY_EXPORT_MODULES = {
    "AdaptationResult": "adaptation.results",
    "Dubber": "pipeline.dubber",
    "adapt": "adaptation.api",
    "dub": "pipeline.dubber",
    "save_lines": "export.line_file",
    "save_markers": "export.markers",
    "save_subtitles": "export.subtitles",
    "save_voice": "pipeline.voice_export",
}


def __getattr__(name: str) -> Any:
    """Import the export `name` on first use, so that `--help` loads no numerical library."""
    if name not in LAZY_EXPORT_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{LAZY_EXPORT_MODULES[name]}"), name)

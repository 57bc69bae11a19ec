"""The sidecar files of a dub: stem, line file, subtitles and markers. Each exporter is imported only on demand."""

from collections.abc import Mapping
from pathlib import Path

from l2s_dub.errors import UsageError
from l2s_dub.results import Plan

REQUIRED_SUFFIXES = {"stem": ".wav", "lines": ".toml"}


def check_sidecar_suffixes(sidecar_patterns: Mapping[str, str]) -> None:
    """Raise UsageError if a file name in `sidecar_patterns`, which is keyed by option, has an unsupported suffix."""
    for kind, pattern in sidecar_patterns.items():
        path = Path(pattern)
        if kind == "subtitles":
            from l2s_dub.export.subtitles import check_subtitle_path

            check_subtitle_path(path)
        elif kind == "markers":
            from l2s_dub.export.markers import check_marker_path

            check_marker_path(path)
        elif path.suffix.lower() != REQUIRED_SUFFIXES[kind]:
            remedy = f"Use a name that ends in {REQUIRED_SUFFIXES[kind]}"
            raise UsageError(f"--{kind} {pattern}", "unsupported file suffix", remedy)


def save_sidecar_files(plan: Plan, sidecar_paths: Mapping[str, Path], overwrite: bool) -> None:
    """Export `plan` to `sidecar_paths`, except the stem, which `Dubber.dub` writes. `overwrite` permits replacing."""
    if "lines" in sidecar_paths:
        from l2s_dub.export.line_file import save_lines

        save_lines(plan, sidecar_paths["lines"], overwrite=overwrite)
    if "subtitles" in sidecar_paths:
        from l2s_dub.export.subtitles import save_subtitles

        save_subtitles(plan, sidecar_paths["subtitles"], overwrite=overwrite)
    if "markers" in sidecar_paths:
        from l2s_dub.export.markers import save_markers

        save_markers(plan, sidecar_paths["markers"], overwrite=overwrite)

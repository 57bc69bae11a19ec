"""The stages of `l2s-dub evaluate`: validate the request, dub and score each clip, and write the results."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from l2s_dub.array_types import Waveform
from l2s_dub.errors import DubError, UsageError
from l2s_dub.evaluation.dubbing import dub_clip
from l2s_dub.evaluation.html_report import ClipSection, create_clip_section, render_html_report
from l2s_dub.evaluation.output_directory import (
    check_output_directory,
    format_dub_name,
    list_previous_outputs,
    write_outputs,
)
from l2s_dub.evaluation.reference_voices import ReferenceVoiceSelector
from l2s_dub.evaluation.results import ClipResult, Evaluation, EvaluationSettings, SkippedClip, WordSource
from l2s_dub.evaluation.scoring import ClipScorer, check_metrics
from l2s_dub.evaluation.summary import create_evaluation
from l2s_dub.media.containers import VIDEO_SUFFIXES
from l2s_dub.media.probe import get_video_info, probe_media
from l2s_dub.media.process import require_ffmpeg
from l2s_dub.models.config import BundleConfig, read_bundle_config, resolve_bundle_directory
from l2s_dub.options import Options
from l2s_dub.pipeline.dubber import Dubber
from l2s_dub.pipeline.input_files import list_option_files
from l2s_dub.pipeline.model_cache import ModelCache
from l2s_dub.text.script import parse_script
from l2s_dub.training.data.preprocessing import UnusableClipError, load_clip_waveform
from l2s_dub.training.data.sources import ClipSource, find_sources
from l2s_dub.utils.devices import select_device
from l2s_dub.utils.paths import resolve_path

type ClipCallback = Callable[[ClipResult | SkippedClip, int, int], None]  # (result, completed_count, total_count)


@dataclass(frozen=True, kw_only=True)
class EvaluationRequest:
    """The dubbing `options` and the scoring parameters of an evaluation."""

    options: Options
    word_source: WordSource
    metrics: tuple[str, ...]
    recognizer_name: str
    max_clip_count: int | None = None


def check_word_source(request: EvaluationRequest, config: BundleConfig) -> None:
    """Raise DubError if `request` asks for scripts, and its reader or the bundle of `config` cannot use them."""
    if request.word_source != "script":
        return
    if request.options.reader == "none":
        cause = "this reader uses no text, so --words script would be ignored"
        raise UsageError("--reader none", cause, "Omit one of the two options")
    if not config.supports_script:
        raise DubError(request.options.resolve().model, "this model does not support scripts", "Omit --words script")


def find_unique_sources(input_paths: Sequence[Path], output_directory: Path) -> list[ClipSource]:
    """Return the clips in `input_paths`, without duplicates and without the previous dubs in `output_directory`."""
    previous_outputs = {path.resolve() for path in list_previous_outputs(output_directory)}
    sources_by_path = {source.path.resolve(): source for path in input_paths for source in find_sources(path)}
    return [source for path, source in sources_by_path.items() if path not in previous_outputs]


def list_explicit_clips(input_paths: Sequence[Path]) -> list[Path]:
    """Return the clips that `input_paths` name directly or in a list file, as opposed to by their directory."""
    return [source.path for path in input_paths if not path.is_dir() for source in find_sources(path)]


def sample_evenly[T](items: Sequence[T], max_count: int | None) -> list[T]:
    """Return at most `max_count` evenly spaced `items`. A prefix of a corpus would cover only one speaker."""
    selected_count = min(max_count or len(items), len(items))
    return [items[index * len(items) // selected_count] for index in range(selected_count)]


def load_ground_truth(source: ClipSource, requires_transcript: bool) -> Waveform:
    """Return the audio of `source`, or raise UnusableClipError if no model could be scored on it.

    A missing transcript is an error only if `requires_transcript` is true.
    """
    try:
        if source.text:
            parse_script(source.text, "the transcript")
        elif requires_transcript:
            raise UnusableClipError("the clip has no transcript to use as a script")
        media = probe_media(source.path)
        return load_clip_waveform(media, get_video_info(media))
    except DubError as error:
        raise UnusableClipError(error.cause) from error


def create_settings(request: EvaluationRequest, config: BundleConfig) -> EvaluationSettings:
    """Return the settings of `request`, with the defaults of the bundle's `config` applied."""
    options = request.options.resolve()
    return EvaluationSettings(
        model=str(options.model),
        reader=options.reader,
        tracker=options.tracker,
        word_source=request.word_source,
        guess=options.guess,
        steps=options.steps or config.sampling.step_count,
        seed=options.seed,
        recognizer_name=request.recognizer_name if "wer" in request.metrics else None,
        metrics=request.metrics,
    )


class ClipEvaluator:
    """Dubs and scores clips as `request` specifies, with the bundle of `config` and voices from `sources`."""

    def __init__(self, request: EvaluationRequest, config: BundleConfig, sources: Sequence[ClipSource]) -> None:
        options = request.options.resolve()
        self._options = options
        self._uses_script = request.word_source == "script"
        self._voice_selector = ReferenceVoiceSelector(sources, options.voice)
        check_metrics(request.metrics, request.recognizer_name)
        self._model_cache = ModelCache(options.model, options.device)
        self._scorer = ClipScorer(request.metrics, request.recognizer_name, config, str(select_device(options.device)))

    def evaluate_clip(self, source: ClipSource, staging_directory: Path, dub_name: str) -> ClipSection | SkippedClip:
        """Dub `source` to the file `dub_name` in `staging_directory`, and score the dub."""
        try:
            ground_truth = load_ground_truth(source, requires_transcript=self._uses_script)
        except UnusableClipError as error:
            return SkippedClip(str(source.path), str(error))
        voice, voice_origin = self._voice_selector.select_voice(source)
        # Script discovery is disabled, because it would find a transcript that is stored next to the clip.
        options = replace(
            self._options, voice=voice, text=source.text if self._uses_script else None, find_script=False
        )
        dubber = Dubber(options, self._model_cache)
        outcome = dub_clip(dubber, source.path, staging_directory / dub_name, len(ground_truth))
        scored_truth, scored_dub = self._scorer.score_clip(ground_truth, outcome.waveform, source.text)
        result = ClipResult(
            input=str(source.path),
            speaker=source.speaker,
            transcript=source.text,
            status=outcome.status,
            reason=outcome.reason,
            voice=str(voice),
            voice_origin=voice_origin,
            voiced_text=outcome.voiced_text,
            output=None if outcome.waveform is None else dub_name,
            ground_truth=scored_truth.scores,
            dub=scored_dub.scores,
        )
        return create_clip_section(result, scored_truth, scored_dub)


def evaluate_clips(
    input_paths: Sequence[Path], output_directory: Path, request: EvaluationRequest, on_clip: ClipCallback
) -> Evaluation:
    """Evaluate the clips in `input_paths` as `request` specifies, and write the results to `output_directory`.

    All validation precedes the first dub, and `output_directory` is not modified until the last clip is scored.
    `on_clip` is called after each clip.
    """
    require_ffmpeg()
    options = request.options.resolve()
    output_directory = resolve_path(output_directory)
    config = read_bundle_config(resolve_bundle_directory(options.model))
    check_word_source(request, config)

    sources = find_unique_sources(input_paths, output_directory)
    video_sources = [source for source in sources if source.path.suffix.lower() in VIDEO_SUFFIXES]
    if not video_sources:
        raise DubError(input_paths[0], "no video files were found", "Pass video clips that have their original audio")
    selected_sources = sample_evenly(video_sources, request.max_clip_count)
    dub_names = [format_dub_name(number, source.path) for number, source in enumerate(selected_sources, 1)]
    protected_paths = [*input_paths, *list_explicit_clips(input_paths), *list_option_files(options)]
    check_output_directory(output_directory, dub_names, options.overwrite, protected_paths)
    evaluator = ClipEvaluator(request, config, sources)

    sections: list[ClipSection] = []
    skipped_clips: list[SkippedClip] = []
    with tempfile.TemporaryDirectory(prefix="l2s-dub-") as temporary_directory:
        staging_directory = Path(temporary_directory)
        for number, (source, dub_name) in enumerate(zip(selected_sources, dub_names, strict=True), 1):
            result = evaluator.evaluate_clip(source, staging_directory, dub_name)
            if isinstance(result, SkippedClip):
                skipped_clips.append(result)
                on_clip(result, number, len(selected_sources))
            else:
                sections.append(result)
                on_clip(result.clip, number, len(selected_sources))
        if not sections:
            raise DubError(input_paths[0], "every clip was skipped", "See the reasons above")
        clips = [section.clip for section in sections]
        evaluation = create_evaluation(create_settings(request, config), clips, skipped_clips, bool(options.voice))
        html_report = render_html_report(evaluation, sections)
        write_outputs(output_directory, evaluation, html_report, staging_directory, options.overwrite)
    return evaluation

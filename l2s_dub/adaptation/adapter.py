"""The stages of `l2s-dub adapt`: extract utterances, fine-tune, validate, and export the bundle."""

import copy
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
from msgspec import structs

from l2s_dub.adaptation.classifier_selection import (
    FINE_TUNED_WEIGHTS,
    interpolate_classifiers,
    measure_classifiers,
    rank_classifiers,
    substitute_classifier,
)
from l2s_dub.adaptation.dataset import (
    AdaptationDataset,
    create_dataset,
    list_video_paths,
    probe_recordings,
    split_dataset,
)
from l2s_dub.adaptation.fine_tuning import calibrate_temperature, fine_tune_bundle
from l2s_dub.adaptation.results import AdaptationResult, ClassifierResult, GeneratorResult, LipReadingResult
from l2s_dub.adaptation.utterances import Utterance, get_total_duration_s
from l2s_dub.adaptation.validation import measure_spectral_error_db
from l2s_dub.adaptation.validation_edits import create_edits
from l2s_dub.adaptation.vocabulary import fit_recognition_config
from l2s_dub.audio.voice import Voice, create_voice, encode_voice_file
from l2s_dub.audio.voice_activity import MAX_REFERENCE_DURATION_S
from l2s_dub.constants import SAMPLE_RATE, SAMPLES_PER_LATENT
from l2s_dub.errors import DubError
from l2s_dub.models.bundle import Bundle
from l2s_dub.models.config import ADAPTED_VOICE_FILENAME, BundleConfig, RecognitionConfig, VisualPhoneClassifierConfig
from l2s_dub.options import Options
from l2s_dub.phones import SILENCE
from l2s_dub.pipeline.input_files import list_option_files
from l2s_dub.pipeline.model_cache import ModelCache
from l2s_dub.pipeline.shared_inputs import load_shared_inputs
from l2s_dub.progress import FractionCallback
from l2s_dub.training.bundle_export import check_export_directory, export_bundle
from l2s_dub.utils.paths import resolve_path

MIN_UTTERANCE_COUNT = 4
MIN_SPEECH_DURATION_S = 10
MIN_FINE_TUNING_TIME_S = 5
# The time that is reserved for validation: a fixed overhead, plus multiples of the validation set's duration and of the
# duration that the classifiers align.
VALIDATION_OVERHEAD_S = 20
VALIDATION_REAL_TIME_FACTOR = 0.2
ALIGNMENT_REAL_TIME_FACTOR = 0.03
# The stages' fractions of the progress bar. Validation has the remainder.
EXTRACTION_PROGRESS = 0.3
FINE_TUNING_PROGRESS = 0.65


def check_adaptable(config: BundleConfig, model_name: str | Path) -> None:
    """Raise DubError unless the bundle `model_name`, with `config`, has a phone classifier and supports scripts."""
    if not isinstance(config.phone_classifier, VisualPhoneClassifierConfig) or not config.supports_script:
        raise DubError(model_name, "this model has no visual phone classifier to fine-tune", "Use --model builtin")


def check_dataset_size(dataset: AdaptationDataset, input_path: Path) -> None:
    """Raise a DubError about `input_path` if `dataset` is too small to fine-tune and validate on."""
    utterance_count = len(dataset.utterances)
    duration_s = get_total_duration_s(dataset.utterances)
    if utterance_count >= MIN_UTTERANCE_COUNT and duration_s >= MIN_SPEECH_DURATION_S:
        return
    cause = f"only {utterance_count} lines ({duration_s:.0f} s) match both the audio and the lip activity"
    if dataset.skip_reasons:
        cause += f" ({dataset.skip_reasons[0]})"
    remedy = f"Pass at least {MIN_UTTERANCE_COUNT} lines and {MIN_SPEECH_DURATION_S} s of speech, facing the camera"
    raise DubError(input_path, cause, remedy)


def create_reference_voice(utterances: Sequence[Utterance]) -> Voice:
    """Return a voice from the first MAX_REFERENCE_DURATION_S of speech in `utterances`, with pauses removed."""
    speech_segments = []
    for utterance in utterances:
        is_speech = np.repeat(utterance.labels["token"] != SILENCE, SAMPLES_PER_LATENT)
        speech_segments.append(utterance.waveform[is_speech])
    max_sample_count = round(MAX_REFERENCE_DURATION_S * SAMPLE_RATE)
    return create_voice("the person's", np.concatenate(speech_segments)[:max_sample_count])


def estimate_validation_time_s(dataset: AdaptationDataset, validation_set: Sequence[Utterance]) -> float:
    """Return the approximate time that validation on `validation_set` and on the videos of `dataset` takes."""
    validation_duration_s = get_total_duration_s(validation_set)
    footage_duration_s = sum(video.source.video.duration_s for video in dataset.videos)
    aligned_duration_s = len(FINE_TUNED_WEIGHTS) * (2 * validation_duration_s + footage_duration_s)
    return (
        VALIDATION_OVERHEAD_S
        + VALIDATION_REAL_TIME_FACTOR * validation_duration_s
        + ALIGNMENT_REAL_TIME_FACTOR * aligned_duration_s
    )


def restore_unimproved_generator(
    adapted_bundle: Bundle, base_bundle: Bundle, validation_set: Sequence[Utterance], voice: Voice
) -> GeneratorResult:
    """Give `adapted_bundle` the generator of `base_bundle` unless its own is better on `validation_set` in `voice`."""
    result = GeneratorResult(
        error_before_db=measure_spectral_error_db(base_bundle, validation_set, voice),
        error_after_db=measure_spectral_error_db(adapted_bundle, validation_set, voice),
    )
    if not result.is_improved:
        adapted_bundle.generator = base_bundle.generator
        adapted_bundle.config = base_bundle.config  # contains the generator's sampling settings
    return result


def select_classifier(
    adapted_bundle: Bundle,
    base_bundle: Bundle,
    results: Sequence[ClassifierResult],
    training_set: Sequence[Utterance],
    validation_set: Sequence[Utterance],
) -> tuple[ClassifierResult, RecognitionConfig | None, LipReadingResult | None]:
    """Return the one of `results` to keep, with the result of `fit_recognition_config` for its classifier.

    The classifiers interpolate from `base_bundle` to `adapted_bundle`. Of those that align better than the original,
    one that reads lips reliably is preferred, and otherwise the one that aligns best. The grammar is fitted on
    `training_set`, and tested on `validation_set`.
    """
    candidates = []
    for result in rank_classifiers(results):
        classifier = interpolate_classifiers(base_bundle, adapted_bundle, result.fine_tuned_weight)
        with substitute_classifier(adapted_bundle, classifier):
            candidates.append((result, *fit_recognition_config(adapted_bundle, training_set, validation_set)))

    def count_net_correct_words(candidate: tuple[object, RecognitionConfig | None, LipReadingResult | None]) -> int:
        _, config, lip_reading = candidate
        return lip_reading.correct_word_count - lip_reading.wrong_word_count if config and lip_reading else 0

    return max(candidates, key=count_net_correct_words)


def create_adapted_config(
    config: BundleConfig, name: str, recognition_config: RecognitionConfig | None
) -> BundleConfig:
    """Return `config` with `name` and `recognition_config`, and with the generator's lip conditioning disabled."""
    assert isinstance(config.phone_classifier, VisualPhoneClassifierConfig)
    return structs.replace(
        config,
        name=name,
        phone_classifier=structs.replace(config.phone_classifier, recognition=recognition_config),
        sampling=structs.replace(config.sampling, lip_weight=0),
    )


def adapt_bundle(
    input_paths: Sequence[Path],
    output_directory: Path,
    options: Options,
    time_limit_minutes: float,
    recognizer_name: str,
    on_progress: FractionCallback,
) -> AdaptationResult:
    """Fine-tune a bundle on the videos in `input_paths`, and export it to `output_directory`.

    `options` supplies `model`, `text`, `script`, `face`, `seed`, `device` and `overwrite`. Fine-tuning stops early so
    that the call ends within about `time_limit_minutes`. The Whisper model `recognizer_name` transcribes the videos
    that have no script.
    """

    def report_extraction(fraction: float) -> None:
        on_progress("extracting utterances", EXTRACTION_PROGRESS * fraction)

    def report_fine_tuning(fraction: float) -> None:
        on_progress("fine-tuning", EXTRACTION_PROGRESS + FINE_TUNING_PROGRESS * fraction)

    deadline_s = time.monotonic() + 60 * time_limit_minutes
    options = options.resolve()
    output_directory = resolve_path(output_directory)
    model_cache = ModelCache(options.model, options.device)
    check_adaptable(model_cache.config, options.model)
    protected_paths = [*input_paths, model_cache.bundle_directory, *list_option_files(options)]
    check_export_directory(output_directory, protected_paths, options.overwrite)
    video_paths = list_video_paths(input_paths, output_directory)
    recordings = probe_recordings(video_paths, load_shared_inputs(options, None, model_cache))

    with model_cache.limit_torch_threads(), ExitStack() as exit_stack:
        base_bundle = model_cache.bundle
        dataset = create_dataset(recordings, base_bundle, options.face, recognizer_name, report_extraction)
        exit_stack.callback(dataset.close)
        check_dataset_size(dataset, input_paths[0])
        training_set, validation_set = split_dataset(dataset.utterances)
        voice = create_reference_voice(training_set)

        bundle = copy.deepcopy(base_bundle)
        validation_time_s = estimate_validation_time_s(dataset, validation_set)
        time_limit_s = max(MIN_FINE_TUNING_TIME_S, deadline_s - time.monotonic() - validation_time_s)
        fine_tune_bundle(bundle, training_set, time_limit_s, options.seed, report_fine_tuning)

        on_progress("validating", EXTRACTION_PROGRESS + FINE_TUNING_PROGRESS)
        calibrate_temperature(bundle, validation_set)
        edits = [exit_stack.enter_context(closing(edit)) for edit in create_edits(validation_set, recordings[0])]
        classifier_results = tuple(measure_classifiers(model_cache, bundle, edits, dataset.videos))
        kept_result, recognition_config, lip_reading = select_classifier(
            bundle, base_bundle, classifier_results, training_set, validation_set
        )
        bundle.phone_classifier = interpolate_classifiers(base_bundle, bundle, kept_result.fine_tuned_weight)
        generator_result = restore_unimproved_generator(bundle, base_bundle, validation_set, voice)

    bundle.config = create_adapted_config(bundle.config, output_directory.name, recognition_config)
    export_bundle(bundle, output_directory, {ADAPTED_VOICE_FILENAME: encode_voice_file(voice)})
    script_errors = [error for recording in recordings for error in recording.script_errors]
    notes = [*dataset.skip_reasons, *(f"{error.subject}: {error.cause}" for error in script_errors)]
    return AdaptationResult(
        output=output_directory,
        training_duration_s=get_total_duration_s(training_set),
        validation_duration_s=get_total_duration_s(validation_set),
        classifiers=classifier_results,
        kept_classifier=kept_result,
        generator=generator_result,
        lip_reading=lip_reading,
        notes=tuple(notes),
    )

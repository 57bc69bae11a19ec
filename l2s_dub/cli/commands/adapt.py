"""`l2s-dub adapt`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from l2s_dub.adaptation.api import DEFAULT_RECOGNIZER, DEFAULT_TIME_LIMIT_MINUTES, MAX_TIME_LIMIT_MINUTES, adapt
from l2s_dub.adaptation.results import (
    AdaptationResult,
    AlignmentErrors,
    ClassifierResult,
    GeneratorResult,
    LipReadingResult,
)
from l2s_dub.cli.exit_codes import exit_on_user_error
from l2s_dub.cli.progress_display import display_progress
from l2s_dub.cli.shared_options import DeviceOption
from l2s_dub.cli.terminal import print_message, print_success, print_warning
from l2s_dub.cli.typer_apps import create_single_command_app


def format_alignment_errors(errors: AlignmentErrors) -> str:
    """Return the failure counts in `errors`."""
    text = f"{errors.dropped_word_count} dropped, {errors.misplaced_word_count} over 1 s out"
    if count := errors.mismatched_script_count:
        text += f", {count} correct {'script' if count == 1 else 'scripts'} judged not to fit the lips"
    return text


def describe_classifier(result: ClassifierResult) -> str:
    """Return the name of the phone classifier that `result` measures."""
    weight = result.fine_tuned_weight
    return {0.0: "original", 1.0: "fine-tuned"}.get(weight, f"{weight:.0%} fine-tuned")


def print_classifier_results(results: tuple[ClassifierResult, ...], kept_result: ClassifierResult) -> None:
    """Print the alignment errors of each of `results`, the original first, and that `kept_result` is in the bundle."""
    original = results[0]
    word_count = original.held_out.word_count
    print_message(f"  Alignment of {word_count} words in edits that contain the validation speech twice:")
    for result in results:
        mean_error_ms = result.held_out.mean_error_ms
        mean_text = "" if mean_error_ms is None else f"; mean error of placed words {mean_error_ms:.0f} ms"
        print_message(f"    {describe_classifier(result)}: {format_alignment_errors(result.held_out)}{mean_text}")
    print_message(
        f"  Alignment of {original.footage.word_count} words in whole input videos, training speech included:"
    )
    for result in results:
        print_message(f"    {describe_classifier(result)}: {format_alignment_errors(result.footage)}")
    text = f"  The {describe_classifier(kept_result)} phone classifier is kept"
    if kept_result == original:
        text += ": no other was more accurate without more failures"
    print_message(f"{text}.")


def print_generator_result(result: GeneratorResult) -> None:
    """Print the errors in `result` before and after adaptation."""
    errors = f"{result.error_before_db:.2f} before, {result.error_after_db:.2f} after"
    suffix = "" if result.is_improved else ", so the original weights are kept"
    print_message(f"  Spectral distance from the real voice, in dB: {errors}{suffix}")


def print_lip_reading_result(result: LipReadingResult | None) -> None:
    """Print the accuracy of the adapted lip reader. `result` is None if the speaker's vocabulary is too large."""
    if result is None:
        print_warning("  Lip reading is disabled for this person: their vocabulary is too large. Dub with a script.")
        return
    noun = "word" if result.wrong_word_count == 1 else "words"
    counts = (
        f"{result.correct_word_count} of {result.reference_word_count} spoken words correctly, "
        f"and voices {result.wrong_word_count} wrong or extra {noun}"
    )
    if result.confidence_threshold is None:
        print_message(f"  Without a confidence threshold, the lip reader reads {counts}.")
        print_warning("  Lip reading is disabled for this person: that does not prove it reliable. Dub with a script.")
    else:
        print_message(
            f"  At a confidence threshold of {result.confidence_threshold:.2f}, the lip reader reads {counts}."
        )
        print_message("  It recognizes only this face, and only the words in this footage.")


def print_adaptation_result(result: AdaptationResult, bundle_directory: Path) -> None:
    """Print the validation figures in `result`, and how to use the bundle in `bundle_directory`."""
    for reason in result.notes:
        print_warning(f"not used: {reason}")
    print_message(
        f"Trained on {result.training_duration_s:.0f} s of speech, "
        f"and held out {result.validation_duration_s:.0f} s for validation."
    )
    print_classifier_results(result.classifiers, result.kept_classifier)
    print_generator_result(result.generator)
    print_lip_reading_result(result.lip_reading)
    print_success(f"wrote {bundle_directory}: use it with --model")


def run_adapt_command(
    input_paths: Annotated[
        list[Path],
        Argument(
            metavar="FOOTAGE...", help="Videos of one person, with audio, or directories of them.", readable=False
        ),
    ],
    bundle_directory: Annotated[
        Path, Option("-o", "--output", metavar="BUNDLE", help="A new directory for the adapted bundle.")
    ],
    text: Annotated[str | None, Option("--text", metavar="WORDS", help="The spoken words of a single video.")] = None,
    script: Annotated[
        str | None,
        Option(
            "--script",
            metavar="FILE|auto",
            help="The spoken words, from a file; auto requires a script next to each video. "
            "Default: the script next to each video, or else a Whisper transcript.",
        ),
    ] = None,
    face_id: Annotated[
        int | None, Option("--face", metavar="N", help="The person's face. Default: the face that speaks most.")
    ] = None,
    time_limit_minutes: Annotated[
        float,
        Option(
            "--minutes", metavar="M", min=0, max=MAX_TIME_LIMIT_MINUTES, help="The time limit for the whole command."
        ),
    ] = DEFAULT_TIME_LIMIT_MINUTES,
    recognizer_name: Annotated[
        str, Option("--recogniser", metavar="ID|PATH", help="The Whisper model for videos without a script.")
    ] = DEFAULT_RECOGNIZER,
    model: Annotated[str, Option("--model", metavar="NAME|PATH", help="The bundle to start from.")] = "builtin",
    seed: Annotated[int, Option("--seed", metavar="N", help="The random seed.")] = 0,
    device: DeviceOption = "auto",
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an existing bundle.")] = False,
) -> None:
    """Fine-tune a bundle to one person's face and voice, from a few minutes of their footage."""
    with exit_on_user_error():
        with display_progress() as on_fraction:
            result = adapt(
                input_paths,
                bundle_directory,
                text=text,
                script=script,
                face=face_id,
                minutes=time_limit_minutes,
                recogniser=recognizer_name,
                model=model,
                seed=seed,
                device=device,
                overwrite=overwrite,
                on_progress=on_fraction,
            )
        print_adaptation_result(result, bundle_directory)


app = create_single_command_app(run_adapt_command)

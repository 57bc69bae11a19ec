"""`l2s-dub models` and its subcommands."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from l2s_dub.cli.exit_codes import exit_on_user_error
from l2s_dub.cli.progress_display import display_progress
from l2s_dub.cli.shared_options import DeviceOption
from l2s_dub.cli.terminal import print_message, print_success, print_warning, sanitize_text
from l2s_dub.cli.typer_apps import create_typer_app
from l2s_dub.errors import DubError, UsageError
from l2s_dub.models.pretrained.store import AUTO_AVSR_NAME, find_auto_avsr_directory, get_store_directory

MAX_PLAUSIBLE_WORD_ERROR_RATE = 0.6  # about twice the worst rate that is reported for Auto-AVSR on LRS3

app = create_typer_app()


def format_megabytes(size_bytes: int) -> str:
    """Return `size_bytes` in whole megabytes, with the unit."""
    return f"{size_bytes / 1e6:,.0f} MB"


def describe_model_directory(directory: Path) -> str:
    """Return the total size of the files in `directory`, and its path."""
    size_bytes = sum(path.stat().st_size for path in directory.iterdir() if path.is_file())
    return f"{format_megabytes(size_bytes)} in {directory}"


def has_terminal() -> bool:
    """Return True if standard input is a terminal, on which the user can answer a prompt."""
    return sys.stdin is not None and sys.stdin.isatty()


def print_license_notice() -> None:
    """Print the origin, size and license of the Auto-AVSR files."""
    from l2s_dub.models.pretrained.install import AUTO_AVSR_FILES, HUB_PAGE_URL, HUB_REVISION, UPSTREAM_REPOSITORY

    download_size = format_megabytes(sum(file.size_bytes for file in AUTO_AVSR_FILES))
    for row in (
        "Auto-AVSR (Ma et al., 2023) reads any English words from any speaker's lips. Its words may be wrong.",
        f"  Weights  {HUB_PAGE_URL}, revision {HUB_REVISION[:7]}: uploaded by a third party, not by the authors",
        f"  Tokens   https://github.com/{UPSTREAM_REPOSITORY} (Apache-2.0)",
        f"  Size     {download_size}, stored in {get_store_directory() / AUTO_AVSR_NAME}",
        "  License  the weights are for research and NON-COMMERCIAL use only; l2s-dub's license does not cover them",
        "After the download, every dub may use it. l2s-dub has never been tested with these weights.",
    ):
        print_message(row)


def confirm_license() -> None:
    """Ask the user to accept the license of Auto-AVSR. Raises DubError if they decline or cannot be asked."""
    if not has_terminal():
        raise UsageError(AUTO_AVSR_NAME, "standard input is not a terminal", "To accept its license, pass --yes")
    if not typer.confirm("Accept the license and download the model?", err=True):
        raise DubError(AUTO_AVSR_NAME, "its license was not accepted", "Nothing was downloaded")


@app.callback(invoke_without_command=True)
def run_models_command(context: typer.Context) -> None:
    """List the models, or download, check or remove Auto-AVSR, the open-vocabulary lip reader."""
    if context.invoked_subcommand is None:
        run_list_command()


@app.command("list")
def run_list_command() -> None:
    """List the installed models and the stock voices."""
    from l2s_dub.audio.voice import list_stock_voices
    from l2s_dub.models.config import BUILTIN_BUNDLE_DIRECTORY

    if auto_avsr_directory := find_auto_avsr_directory():
        auto_avsr_state = describe_model_directory(auto_avsr_directory)
    else:
        auto_avsr_state = f"not pulled ('l2s-dub models pull' downloads it to {get_store_directory()})"
    for row in (
        f"builtin       the built-in bundle: {describe_model_directory(BUILTIN_BUNDLE_DIRECTORY)}",
        f"stock voices  {', '.join(list_stock_voices())}",
        f"{AUTO_AVSR_NAME:<12}  the open-vocabulary lip reader, for non-commercial use: {auto_avsr_state}",
    ):
        typer.echo(sanitize_text(row))


@app.command("pull")
def run_pull_command(
    is_license_accepted: Annotated[bool, Option("--yes", "-y", help="Accept the license without a prompt.")] = False,
) -> None:
    """Download Auto-AVSR, or repair a damaged download."""
    from l2s_dub.models.pretrained.install import install_auto_avsr

    print_license_notice()
    with exit_on_user_error():
        if not is_license_accepted:
            confirm_license()
        with display_progress() as on_fraction:
            directory = install_auto_avsr(on_fraction)
    print_success(f"{directory}: downloaded and verified. Test it on a clip with audio: l2s-dub models check CLIP")


@app.command("remove")
def run_remove_command() -> None:
    """Delete Auto-AVSR."""
    from l2s_dub.models.pretrained.install import remove_auto_avsr

    with exit_on_user_error():
        result = "removed" if remove_auto_avsr() else "nothing to remove"
        print_message(f"{get_store_directory() / AUTO_AVSR_NAME}: {result}")


@app.command("check", no_args_is_help=True)
def run_check_command(
    clip_path: Annotated[Path, Argument(metavar="CLIP", help="A short video of one person speaking.", readable=False)],
    text: Annotated[
        str | None,
        Option("--text", metavar="WORDS", help="The spoken words. Default: a Whisper transcript of the clip's audio."),
    ] = None,
    recognizer_name: Annotated[
        str, Option("--recogniser", metavar="ID", help="The Whisper model.")
    ] = "openai/whisper-small",
    device: DeviceOption = "auto",
) -> None:
    """Read a clip's lips with Auto-AVSR, and print the word error rate."""
    from l2s_dub.evaluation.auto_avsr_check import check_auto_avsr

    with exit_on_user_error(), display_progress() as on_fraction:
        result = check_auto_avsr(clip_path, text, recognizer_name, device, on_fraction)
    reference_label = "heard" if text is None else "given"
    typer.echo(f"{reference_label}: {' '.join(result.reference_words)}")
    typer.echo(f"read:  {' '.join(result.recognized_words) or '(nothing)'}")
    typer.echo(
        f"word error rate: {result.error_rate:.0%} ({result.error_count} in {len(result.reference_words)} words)"
    )
    if result.error_rate > MAX_PLAUSIBLE_WORD_ERROR_RATE:
        print_warning("note: the error rate is high. If clear, frontal clips fail too, run: l2s-dub models remove")

"""`l2s-dub train`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from l2s_dub.cli.exit_codes import exit_on_user_error
from l2s_dub.cli.progress_display import display_progress
from l2s_dub.cli.terminal import print_message, print_success
from l2s_dub.cli.typer_apps import create_single_command_app

if TYPE_CHECKING:
    from l2s_dub.training.trainer import TrainingStatus


def format_losses(losses: dict[str, float]) -> str:
    """Return the names and values of `losses` on one line."""
    return ", ".join(f"{name} {value:.4f}" for name, value in losses.items())


def print_losses(status: TrainingStatus) -> None:
    """Print the losses in `status`, if its step was a validation step."""
    if status.validation_losses:
        print_message(f"step {status.step}, held out: {format_losses(status.validation_losses)}")
    elif status.training_set_losses:
        losses = format_losses(status.training_set_losses)
        print_message(f"step {status.step}, on training clips (the validation set is empty): {losses}")


def create_limit_assignments(network_name: str, step_count: int | None, time_limit_minutes: float | None) -> list[str]:
    """Return the `--set` assignments for the limits of `network_name`. Either limit replaces both of the config's."""
    if step_count is None and time_limit_minutes is None:
        return []
    return [f"{network_name}.steps={step_count or 0}", f"{network_name}.minutes={time_limit_minutes or 0}"]


def run_train_command(
    network_name: Annotated[
        Literal["codec", "reader", "generator", "timer", "lengths"],
        Argument(
            metavar="PART",
            help="The network to train: codec, reader (the lip reader), generator, "
            "timer (the visual phone classifier) or lengths (the duration predictor).",
        ),
    ],
    corpus_directories: Annotated[
        list[Path], Argument(metavar="CORPUS...", help="Directories created by l2s-dub prepare.")
    ],
    run_directory: Annotated[
        Path, Option("-o", "--output", metavar="RUN", help="A new directory, or an existing run to resume.")
    ],
    config_name: Annotated[
        str, Option("--config", metavar="builtin|paper|FILE", help="A preset, or a TOML file.")
    ] = "builtin",
    assignments: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override a setting. Repeatable.")
    ] = None,
    step_count: Annotated[
        int | None, Option("--steps", metavar="N", min=1, help="The length of the schedule, in optimizer steps.")
    ] = None,
    time_limit_minutes: Annotated[
        float | None,
        Option("--minutes", metavar="M", min=0, help="The time limit. Without --steps, the length of the schedule."),
    ] = None,
) -> None:
    """Train one network, and export a bundle to RUN/bundle. The same command resumes an interrupted run."""
    with exit_on_user_error():
        from l2s_dub.training.settings import read_settings

        limit_assignments = create_limit_assignments(network_name, step_count, time_limit_minutes)
        settings = read_settings(config_name, [*limit_assignments, *(assignments or ())])

        from l2s_dub.training.run import run_training  # imports torch, so invalid settings are reported first

        with display_progress() as on_fraction:

            def report_status(status: TrainingStatus) -> None:
                on_fraction(f"step {status.step}", status.progress)
                print_losses(status)

            bundle_directory = run_training(network_name, corpus_directories, run_directory, settings, report_status)
        if bundle_directory:
            print_success(f"exported {bundle_directory}: use it with --model, or train it further with --set start=")


app = create_single_command_app(run_train_command)

"""Prints the lines and notes of each dub, and the summary of a batch."""

from collections import Counter
from collections.abc import Sequence

from l2s_dub.batch.job import JobStatus, Outcome
from l2s_dub.cli.terminal import print_error, print_message, print_success, print_warning
from l2s_dub.export.line_summary import find_low_confidence_words, get_review_priority, list_line_attributes
from l2s_dub.results import Line, Plan

MAX_LISTED_ITEM_COUNT = 12  # of lines, dropouts or failed inputs
MAX_UNVOICED_TEXT_LENGTH = 60


def format_time_range(start_s: float, end_s: float) -> str:
    """Return the range from `start_s` to `end_s`, indented and aligned for a list."""
    return f"  {start_s:7.2f} to {end_s:.2f} s"


def describe_line(line: Line) -> str:
    """Return the state of `line` with its text and its reason."""
    text = line.text or "(no text)"
    match line.state:
        case "voiced":
            return f"from the {line.source}: {text}"
        case "doubtful":
            explanation = f" ({line.reason})" if line.reason else ""
            return f"from the {line.source}, but doubtful: {text}{explanation}"
        case "guessed":
            return f"guessed: {text}"
        case "unvoiced":
            quotation = f" ({line.text[:MAX_UNVOICED_TEXT_LENGTH]})" if line.text else ""
            return f"not voiced: {line.reason}{quotation}"


def print_line(line: Line) -> None:
    """Print the times, face, attributes and description of `line`, as a warning if it needs review."""
    parts = [format_time_range(line.start_s, line.end_s)]
    if line.face:
        parts.append(f"face {line.face}")
    parts += [*list_line_attributes(line), describe_line(line)]
    if line.needs_review:
        print_warning(", ".join(parts))
    else:
        print_message(", ".join(parts))
    if line.state == "doubtful" and (words := find_low_confidence_words(line)):
        word_list = ", ".join(f'"{word.text}" {word.confidence:.0%} at {word.start_s:.2f} s' for word in words)
        print_warning(f"      least confident: {word_list}")


def print_notes(plan: Plan) -> None:
    """Print the notes of `plan`."""
    for note in plan.notes:
        print_warning(f"  note: {note}")


def print_dropouts(plan: Plan) -> None:
    """Print the first unrepaired dropouts of `plan`."""
    dropouts = plan.unrepaired_dropouts
    for start_s, end_s in dropouts[:MAX_LISTED_ITEM_COUNT]:
        print_warning(f"{format_time_range(start_s, end_s)}, dropout not repaired")
    if len(dropouts) > MAX_LISTED_ITEM_COUNT:
        print_message(f"  --report lists all {len(dropouts)} unrepaired dropouts")


def print_lines(plan: Plan, is_review_only: bool) -> None:
    """Print every line of a short `plan`. Of a long one, or with `is_review_only`, print those that need review."""
    lines = list(plan.lines)
    review_lines = [line for line in lines if line.needs_review]
    if is_review_only or len(lines) > MAX_LISTED_ITEM_COUNT:
        priority_lines = set(sorted(review_lines, key=get_review_priority)[:MAX_LISTED_ITEM_COUNT])
        lines = [line for line in review_lines if line in priority_lines][:MAX_LISTED_ITEM_COUNT]
    for line in lines:
        print_line(line)
    if review_lines:
        print_warning(f"  {len(review_lines)} of {len(plan.lines)} lines to review")
    if len(lines) < len(plan.lines):
        print_message("  --report lists every line")
    if any(line.source == "none" for line in plan.unvoiced):
        print_message("  to voice the remaining lines, pass the complete script with --text or --script")
    print_dropouts(plan)


def print_outcome(outcome: Outcome) -> None:
    """Print the error or the result in `outcome`, followed by its notes."""
    job = outcome.job
    plan = outcome.plan
    if outcome.error:
        print_error(outcome.error)
    if plan is None:
        return
    if outcome.status is JobStatus.SKIPPED:
        print_message(f"{job.input_path}: skipped, since {job.output_path} is up to date (--overwrite dubs it again)")
        if plan.needs_review:
            print_lines(plan, is_review_only=True)
    elif outcome.status is JobStatus.WRITTEN:
        counts = f"{plan.voiced_line_count} of {len(plan.lines)} lines voiced"
        print_success(f"{job.input_path} -> {job.output_path}: {counts}, using {plan.voice}")
        print_lines(plan, is_review_only=False)
    print_notes(plan)


def print_batch_summary(outcomes: Sequence[Outcome]) -> None:
    """Print the number of `outcomes` with each status, and the first inputs that failed."""
    status_counts = Counter(outcome.status for outcome in outcomes)
    summary = ", ".join(f"{status_counts[status]} {status}" for status in JobStatus)
    review_count = sum(outcome.needs_review for outcome in outcomes)
    if review_count:
        summary += f"; {review_count} to review"
    print_message(summary, "bold")

    failed_paths = [outcome.job.input_path for outcome in outcomes if outcome.status is JobStatus.FAILED]
    for path in failed_paths[:MAX_LISTED_ITEM_COUNT]:
        print_message(f"  failed: {path}", "red")
    if len(failed_paths) > MAX_LISTED_ITEM_COUNT:
        print_message("  --report lists every input")

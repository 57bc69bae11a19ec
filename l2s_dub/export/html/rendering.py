"""The Jinja2 environment that all pages share, and its filters."""

import re
from base64 import b64encode
from functools import cache
from hashlib import sha256
from typing import TYPE_CHECKING

from l2s_dub.export.line_summary import find_low_confidence_words, list_line_attributes

if TYPE_CHECKING:
    from jinja2 import Environment

MAX_TEXT_LENGTH = 1000  # an unvoiced line may contain the entire remainder of a script
# Control characters, bidirectional overrides, and the surrogate escapes of a file name that is not valid UTF-8.
UNPRINTABLE_PATTERN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def replace_unprintable_characters(value: object) -> object:
    """Replace the matches of UNPRINTABLE_PATTERN with U+FFFD, if `value` is a string that is not yet markup."""
    if isinstance(value, str) and not hasattr(value, "__html__"):
        return UNPRINTABLE_PATTERN.sub("\ufffd", value)
    return value


def truncate_text(text: str, max_length: int = MAX_TEXT_LENGTH) -> str:
    """Replace the characters of `text` after the first `max_length` with an ellipsis."""
    return text if len(text) <= max_length else f"{text[:max_length]}…"


def format_timestamp(time_s: float, decimal_places: int = 2) -> str:
    """Format `time_s` as [H:]M:SS with `decimal_places`, which --from and --to accept."""
    total_minutes, seconds = divmod(round(max(0, time_s), decimal_places), 60)
    hours, minutes = divmod(int(total_minutes), 60)
    seconds_width = 3 + decimal_places if decimal_places else 2
    seconds_text = f"{seconds:0{seconds_width}.{decimal_places}f}"
    return f"{hours}:{minutes:02}:{seconds_text}" if hours else f"{minutes}:{seconds_text}"


def format_percentage(fraction: float, decimal_places: int = 2) -> str:
    """Format `fraction` as a percentage with `decimal_places`."""
    return f"{fraction:.{decimal_places}%}"


def compute_csp_hash(stylesheet: str) -> str:
    """Return the Content-Security-Policy hash source that allows the inline `stylesheet`."""
    digest = sha256(stylesheet.encode()).digest()
    return f"sha256-{b64encode(digest).decode()}"


@cache
def get_environment() -> Environment:
    """Return the environment, which sanitizes and escapes every expression that a template outputs."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("l2s_dub.export.html"),
        autoescape=True,
        finalize=replace_unprintable_characters,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        compute_csp_hash=compute_csp_hash,
        find_low_confidence_words=find_low_confidence_words,
        format_percentage=format_percentage,
        format_timestamp=format_timestamp,
        list_line_attributes=list_line_attributes,
        truncate_text=truncate_text,
    )
    return environment


def render_template(template_name: str, **context: object) -> str:
    """Render the file `template_name` of the templates directory with the variables in `context`."""
    return get_environment().get_template(template_name).render(context)

"""Typed, immutable, versioned JSON configuration files that reject unknown keys."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from l2s_dub.errors import DubError

Dimension = Annotated[int, Meta(ge=1, le=8192)]
Dimensions = Annotated[tuple[Dimension, ...], Meta(min_length=1, max_length=64)]
Proportion = Annotated[float, Meta(ge=0, le=1)]

type Migration = Callable[[dict[str, Any]], dict[str, Any]]  # converts a document to the next format version


class StrictConfig(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """Base class of immutable configs that reject unknown keys."""


class VersionHeader(msgspec.Struct):
    """The one key that every version of a format has."""

    version: int


def create_version_error(path: Path, format_name: str, stored_version: object, supported_version: object) -> DubError:
    """Return the error for a `format_name` file at `path` that has `stored_version`, not `supported_version`."""
    cause = f"{format_name} format {stored_version}, but this release reads {supported_version}"
    return DubError(path, cause, "Upgrade l2s-dub")


def read_versioned_config[Config](
    path: Path,
    config_type: type[Config],
    supported_version: int,
    format_name: str,
    migrations: Mapping[int, Migration] | None = None,
) -> Config:
    """Parse the JSON file at `path` as `config_type`, or raise a DubError that names `format_name`.

    `migrations` maps each older version to its conversion. The version is compared with `supported_version` before the
    other keys are validated, so that a newer file is reported as newer and not as having unknown keys.
    """
    try:
        document = msgspec.json.decode(path.read_text("utf-8-sig"))
        version = msgspec.convert(document, VersionHeader).version
        while migrations and version in migrations:
            document = migrations[version](document) | {"version": version + 1}
            version += 1
        if version != supported_version:
            raise create_version_error(path, format_name, version, supported_version)
        return msgspec.convert(document, config_type)
    except (OSError, UnicodeDecodeError, msgspec.DecodeError) as error:
        remedy = f"Correct it, or copy the {format_name} again"
        raise DubError(path, f"not a valid {format_name} ({error})", remedy) from error

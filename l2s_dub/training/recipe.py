"""recipe.json: the settings that must not change when a run is resumed. All keys are in their stored spelling."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args

import msgspec

from l2s_dub.training.data.corpus import list_shards
from l2s_dub.training.settings import PartName, Settings, TaskSettings
from l2s_dub.utils.atomic_write import write_atomically

RECIPE_FILENAME = "recipe.json"
# These may change on resuming, for example after a loss that is not finite.
ADJUSTABLE_KEYS = {
    "steps",
    "minutes",
    "learning_rate",
    "device",
    "precision",
    "workers",
    "in_memory",
    "checkpoint_every_s",
}

type RunRecipe = dict[str, Any]


def create_recipe(part: PartName, corpus_directories: Sequence[Path], settings: Settings) -> RunRecipe:
    """Return the recipe for training `part` on `corpus_directories` with `settings`."""
    table = msgspec.json.decode(msgspec.json.encode(settings))  # The result must compare equal to a parsed recipe.
    part_names = get_args(PartName.__value__)
    recipe = {key: value for key, value in table.items() if key not in part_names and key not in ADJUSTABLE_KEYS}
    recipe |= {f"{part}.{key}": value for key, value in table[part].items() if key not in ADJUSTABLE_KEYS}
    shard_counts = {directory.resolve().name: len(list_shards(directory)) for directory in corpus_directories}
    return recipe | {"part": part, "shards": shard_counts}


def read_recipe(run_directory: Path) -> RunRecipe | None:
    """Return the recipe in `run_directory`, or None if it has no recipe.json that a run wrote."""
    try:
        recipe = msgspec.json.decode((run_directory / RECIPE_FILENAME).read_bytes(), type=dict[str, Any])
    except OSError, msgspec.DecodeError:
        return None
    return recipe if {"part", "shards"} <= recipe.keys() else None


def write_recipe(recipe: RunRecipe, run_directory: Path) -> None:
    """Write `recipe` to `run_directory`."""
    with write_atomically(run_directory / RECIPE_FILENAME) as temporary_path:
        temporary_path.write_bytes(msgspec.json.format(msgspec.json.encode(recipe)))


def find_changed_keys(recipe: RunRecipe, stored_recipe: RunRecipe, settings_type: type[TaskSettings]) -> list[str]:
    """Return the keys whose values differ between `recipe` and `stored_recipe`.

    A field of `settings_type` that `stored_recipe` lacks is newer than that run, so it had its default value there.
    """
    defaults = {
        f"{recipe['part']}.{field.encode_name}": field.default for field in msgspec.structs.fields(settings_type)
    }
    stored_values = defaults | stored_recipe
    return sorted(key for key, value in recipe.items() if value != stored_values.get(key))

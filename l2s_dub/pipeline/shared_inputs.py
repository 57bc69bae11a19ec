"""The inputs that are the same for every video of a run. They are loaded and validated once."""

from dataclasses import dataclass
from pathlib import Path

from l2s_dub.errors import DubError
from l2s_dub.models.config import BundleConfig
from l2s_dub.models.pretrained.store import AUTO_AVSR_NAME, find_auto_avsr_directory, require_auto_avsr_directory
from l2s_dub.options import ResolvedOptions
from l2s_dub.pipeline.model_cache import ModelCache
from l2s_dub.pipeline.named_voices import NamedVoices, load_named_voices
from l2s_dub.pipeline.speaker_names import check_speaker_names
from l2s_dub.retake.edits import Retake
from l2s_dub.text.script import Script
from l2s_dub.text.script_sources import load_script


@dataclass(frozen=True)
class SharedInputs:
    """The options, and the files that they name."""

    options: ResolvedOptions
    bundle_config: BundleConfig
    script: Script | None  # from --text or --script FILE
    retake: Retake | None
    named_voices: NamedVoices

    @property
    def should_find_scripts(self) -> bool:
        """True if sidecars and subtitle tracks are tried when no script is named."""
        can_use_script = self.bundle_config.supports_script and self.options.reader != "none"
        return self.options.find_script and can_use_script and not self.retake

    @property
    def uses_builtin_reader(self) -> bool:
        """True if the bundle has a grammar, and --reader selects the bundle's own lip reader."""
        return self.options.reader in ("auto", "builtin") and self.bundle_config.recognition_config is not None

    @property
    def step_count(self) -> int:
        """The number of sampler steps."""
        return self.options.steps or self.bundle_config.sampling.step_count

    @property
    def line_file_path(self) -> Path | None:
        """The line file of a retake."""
        return self.retake.path if self.retake else None

    @property
    def stored_gain_db(self) -> float | None:
        """The gain that a retake reuses, or None if the loudness is measured."""
        return self.retake.get_gain_db(self.options) if self.retake else None

    def find_auto_avsr(self) -> Path | None:
        """Return Auto-AVSR's directory if dubs use it. Raises DubError if it is required and cannot be used."""
        supports_script = self.bundle_config.supports_script
        if self.options.reader == AUTO_AVSR_NAME:
            if not supports_script:
                remedy = "Use --model builtin, or another --reader"
                raise DubError(self.options.model, "this model cannot speak words", remedy)
            return require_auto_avsr_directory()
        return find_auto_avsr_directory() if self.options.reader == "auto" and supports_script else None


def load_shared_inputs(options: ResolvedOptions, retake: Retake | None, model_cache: ModelCache) -> SharedInputs:
    """Load the script and voices that `options` and `retake` name, and check them against `model_cache`'s bundle."""
    if options.requires_script and not model_cache.config.supports_script:
        raise DubError(options.model, "this model cannot speak a script", "Drop the script, or use --model builtin")
    script = None
    if options.has_shared_script:
        script = load_script(options.text, None if options.script is None else Path(options.script))
        check_speaker_names(options, (word.speaker for word in script.words), script.name)
    elif retake:
        check_speaker_names(options, (edit.speaker for edit in retake.edits), str(retake.path))
    elif not options.requires_script and (not options.find_script or options.reader == "none"):
        check_speaker_names(options, (), "a dub without a script")
    line_file_voices = retake.load_voices(options) if retake else {}
    named_voices = load_named_voices(options, model_cache.bundle_directory, line_file_voices)
    inputs = SharedInputs(options, model_cache.config, script, retake, named_voices)
    inputs.find_auto_avsr()  # fails before any video is opened
    return inputs

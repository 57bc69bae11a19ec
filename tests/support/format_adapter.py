"""The only module of the compatibility tests that imports internals of l2s_dub.

When an internal name changes, change it here. The string keys are those of the frozen fixtures and never change.
"""

from pathlib import Path

import numpy as np
import typer

from l2s_dub.audio.voice import load_voice
from l2s_dub.cli import SUBCOMMANDS, create_command_app
from l2s_dub.models.bundle import Bundle
from l2s_dub.models.config import read_bundle_config
from l2s_dub.phones import UNKNOWN_TOKEN, PhoneSequence, WordContext
from l2s_dub.training.data.corpus import read_clips, read_manifest

PROBE_FRAME_COUNT = 12
PROBE_TOKENS = np.repeat([0, 75, 12, 30, 101, 7, 44, 0], 3)
PROBE_BOUNDARY_TONES = np.repeat([0, 1, 0, 2, 0, 3, 3, 0], 3)


def get_cli_app(arguments: list[str]) -> tuple[typer.Typer, list[str]]:
    """Return the Typer app that `l2s-dub ARGUMENTS` runs, and the arguments that it receives."""
    if arguments and arguments[0] in SUBCOMMANDS:
        return create_command_app(arguments[0]), arguments[1:]
    return create_command_app("dub"), arguments


def load_voice_samples(path: Path) -> np.ndarray:
    return load_voice(path).waveform


def resave_bundle(source_directory: Path, output_directory: Path) -> None:
    Bundle.load(source_directory).save(output_directory)


def compute_spectrum(samples: np.ndarray) -> np.ndarray:
    """Return the log magnitudes (window, band) of 16 kHz `samples`. Phase is dropped, as it varies between CPUs."""
    windows = samples.reshape(-1, 640) * np.hanning(640)
    power = np.abs(np.fft.rfft(windows)[:, :320]) ** 2
    return 0.5 * np.log(power.reshape(len(windows), 16, -1).mean(2) + 1e-9)


def compute_network_outputs(bundle_directory: Path) -> dict[str, np.ndarray]:
    """Run every network of the bundle in `bundle_directory` on fixed inputs."""
    bundle = Bundle.load(bundle_directory)
    config = bundle.config
    random_state = np.random.RandomState(0)  # NumPy guarantees that this generator's stream never changes.
    crop_size = 64 if config.crop_style == "builtin" else 96
    crops = random_state.randint(0, 256, (PROBE_FRAME_COUNT, crop_size, crop_size)).astype(np.uint8)
    samples = (0.05 * random_state.randn(640 * PROBE_FRAME_COUNT)).astype(np.float32)
    log_pitch = np.linspace(4.8, 5.2, len(PROBE_TOKENS), dtype=np.float32)

    outputs = {}
    lip_features, phone_log_probabilities = bundle.read_lips(crops)
    outputs["lip_features"] = lip_features
    outputs["lip_phones"] = phone_log_probabilities
    if config.phone_classifier:
        frames = np.zeros(PROBE_FRAME_COUNT, [("crop", "u1", (64, 64)), ("measures", "f4", 6)])
        frames["crop"] = crops
        frames["measures"] = random_state.rand(PROBE_FRAME_COUNT, 6)
        outputs["visual_emissions"] = bundle.compute_visual_emissions(frames)
        outputs["durations"] = np.concatenate(bundle.predict_log_durations([WordContext(0, (75, 12, 30), 7)]))
    if config.generator.uses_phones:
        outputs["acoustic_phones"] = bundle.compute_phone_posteriors(samples, log_pitch)

    conditioning = bundle.encode_reference(samples, log_pitch, np.ones(len(log_pitch), bool))
    outputs["voice_encoding"] = conditioning.embeddings.numpy()
    outputs["filmed_voice"] = bundle.generator.content_encoder.video_speaker_centroid.numpy()
    outputs["filmed_radius"] = bundle.generator.content_encoder.video_speaker_radius.numpy()
    tokens = PROBE_TOKENS if config.generator.uses_phones else np.full_like(PROBE_TOKENS, UNKNOWN_TOKEN)
    phones = PhoneSequence(tokens=tokens, boundary_tones=PROBE_BOUNDARY_TONES, lip_features=lip_features)
    for name, step_count in {"speech_default_steps": config.sampling.step_count, "speech_4_steps": 4}.items():
        (speech,) = bundle.synthesize_batch([bundle.create_request(phones, conditioning, slice(None), step_count, 5)])
        outputs[name] = compute_spectrum(speech)
    return outputs


def describe_recognition_config(config) -> dict:
    thresholds = config.confidence_thresholds
    return {
        "log_prior": config.log_prior,
        "gate": {
            "face": thresholds.face,
            "line": thresholds.line,
            "word": thresholds.word,
            "edge_word": thresholds.edge_word,
        },
        "grammar": [
            [{"word": entry.word, "phones": entry.phones, "log_lengths": entry.log_durations} for entry in slot]
            for slot in config.grammar
        ],
    }


def describe_bundle_config(bundle_directory: Path) -> dict:
    """Return the config values that `compute_network_outputs` does not exercise, by their stored key paths.

    They are read by attribute, since encoding the config again would hide two keys that are mapped to each other.
    """
    config = read_bundle_config(bundle_directory)
    values = {"name": config.name, "sampling.steps": config.sampling.step_count}
    if config.crop_style == "builtin":
        values |= {f"reader.{key}": value for key, value in describe_recognition_config(config.lip_reader).items()}
    if config.phone_classifier:
        values["timer.least_fit"] = config.phone_classifier.min_alignment_score
    if config.recognition_config not in (None, config.lip_reader):
        values["timer.reads"] = describe_recognition_config(config.phone_classifier.recognition)
    return values


def describe_corpus(corpus_directory: Path) -> tuple[dict, list[dict]]:
    """Return the manifest and the metadata of each clip, read by attribute and keyed as they are stored."""
    manifest = read_manifest(corpus_directory)
    entries = [
        {
            "source": clip.metadata.source,
            "speaker": clip.metadata.speaker,
            "text": clip.metadata.text,
            "n_ticks": clip.metadata.latent_count,
            "is_filmed": clip.metadata.has_video,
            "is_heard": clip.metadata.has_audio,
            "skipped": clip.metadata.skip_reason,
        }
        for clip in read_clips(corpus_directory)
    ]
    return {"crop": manifest.crop, "tracker": manifest.tracker}, entries


def read_corpus_arrays(corpus_directory: Path) -> dict[str, np.ndarray]:
    """Return the labels of each clip, with a subsample of its audio and mouth crops."""
    arrays = {}
    for index, clip in enumerate(read_clips(corpus_directory)):
        if clip.metadata.skip_reason:
            continue
        labels = clip.load_labels()
        arrays[f"{index}.tokens"] = labels["token"]
        arrays[f"{index}.log_pitch"] = labels["log_hz"]
        arrays[f"{index}.voiced"] = labels["voiced"]
        if clip.metadata.has_audio:
            arrays[f"{index}.audio"] = clip.load_waveform()[::97]
        if clip.metadata.has_video:
            arrays[f"{index}.mouths"] = clip.load_mouth_crops([0, 20, 41])[:, ::4, ::4]
    return arrays

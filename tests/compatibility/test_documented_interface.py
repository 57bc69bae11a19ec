"""The flags, API names, report keys and config keys in the user documentation of 0.3.0 must keep their spelling."""

import dataclasses
import re
import shutil
import tomllib
from pathlib import Path

import pytest

from l2s_dub import Options
from support.format_fixtures import FORMATS, SAMPLES, collect_key_paths, parse_cli, read_json, run_cli, run_ffmpeg

REPOSITORY = Path(__file__).parents[2]
WORD_OPTIONS = """--text a,--script a,--no-find-script,--retake a,--guess,--face 1,--from 1,--to 01:00:02;12,\
--audio add,--audio replace,--audio fill,--model a,--reader auto,--reader builtin,--reader auto-avsr,--reader none,\
--tracker mesh,--tracker fan,--device cpu,--lines a,--report -,--overwrite"""
OPTIONS_BY_COMMAND = {
    "in.mp4 -o out": f"{WORD_OPTIONS},--voice 2=a,--loudness -16,--loudness off,--seed 1,--stem a,--subtitles a,"
    "--markers a,--steps 100,--cluster a",
    "inspect in.mp4 -o out": WORD_OPTIONS,
    "voice in.mp4 -o out": "--face 1,--overwrite",
    "adapt in.mp4 -o out": "--text a,--script a,--recogniser a,--face 1,--minutes 1,--model a,--seed 1,--device cpu,"
    "--overwrite",
    "models pull": "--yes",
    "models check in.mp4": "--text a",
    "prepare in -o out": "--crop builtin,--crop av-hubert,--tracker mesh,--tracker fan,--jobs 1",
    "train codec in -o out": "--config paper,--set a=1,--steps 1,--minutes 1",
    "evaluate in -o out": "--words lips,--words script,--voice a,--limit 1,--recogniser a,--metrics a,--overwrite,"
    "--model a,--reader none,--tracker fan,--guess,--steps 1,--seed 1,--device cpu",
}
OPTIONS_FIELDS = """text script find_script reader guess retake face start end voice voices audio loudness seed
model tracker steps device overwrite""".split()
REPORT_KEYS = """l2s_dub_report input output status error duration voice notes gain_db
script.name script.named script.fit script.fits script.caveat
lines[].start lines[].end lines[].face lines[].source lines[].text lines[].confidence lines[].voiced lines[].guessed
lines[].reason lines[].doubtful lines[].reader lines[].take.voice lines[].take.seed
lines[].words[].start lines[].words[].end lines[].words[].text lines[].words[].confidence""".split()
SCORE_KEYS = "heard n_wrong n_words mos similarity estoi pitch_median_st pitch_frame_st timing_ms".split()
EVALUATION_KEYS = [
    *"l2s_dub_evaluation settings summary.true summary.dub.wer.value summary.dub.wer.n_clips notes".split(),
    *(f"counts.{key}" for key in "dubbed partial refused failed skipped stock_voice no_transcript".split()),
    *(f"clips[].{key}" for key in "input speaker text status reason voice voice_origin said output".split()),
    *(f"clips[].{row}.{key}" for row in ("true", "dub") for key in SCORE_KEYS),
    "skipped[].input",
    "skipped[].reason",
]
NETWORK_NAMES = ["codec", "reader", "generator", "timer", "lengths"]
SCHEDULE_ASSIGNMENTS = "batch=2 frames=20 learning_rate=0.1 warmup=1 weight_decay=0.1 average=0.9 fresh=true".split()
ASSIGNMENTS = [
    *(f"{network}.{assignment}" for network in NETWORK_NAMES for assignment in SCHEDULE_ASSIGNMENTS),
    *"""start=builtin pretrained.reader=a pretrained.codec=a pretrained.speaker=a corpora.a.share=0.5
    corpora.a.familiar=false seed=1 device=cpu precision=bf16 precision=fp32 workers=8 in_memory=true held_out=0.1
    checkpoint_every_s=1 codec.phase=spectral codec.phase=adversarial reader.hold_features=0.5 reader.sentences=[["a"]]
    generator.flow=0 generator.mean=0 generator.semantic=0 generator.slm=0 generator.leap=1 generator.leap_steps=2
    generator.degrade=0.1 generator.speed=0.1 timer.most_lag=1 timer.ghost=0.1 model.name=a model.sampling.steps=2
    model.sampling.temperature=1 model.sampling.contrast=1 model.sampling.lip_weight=1 model.sampling.leaps=false
    model.reader.gate.face=0.5 model.reader.gate.line=0.5 model.reader.gate.word=0.5 model.reader.gate.edge_word=0.5
    model.timer.least_fit=0.1 model.lengths.width=8 model.generator.block=dit model.generator.predicts=velocity
    model.generator.n_subspaces=4""".split(),
]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("command", OPTIONS_BY_COMMAND)
def test_documented_flags_are_accepted(command):
    for option in OPTIONS_BY_COMMAND[command].split(","):
        parse_cli([*command.split(), *option.split()])


def test_parser_check_rejects_unknown_flag():
    with pytest.raises(Exception, match="--unknown"):
        parse_cli(["models", "pull", "--unknown"])


def test_options_has_documented_fields():
    assert set(OPTIONS_FIELDS) <= {field.name for field in dataclasses.fields(Options)}


def test_report_has_documented_keys():
    arguments = ["--text", "Good morning, and welcome to the cutting room.", "--report", "report.json"]
    assert run_cli(SAMPLES / "script.mp4", "-o", "out.wav", *arguments).exit_code == 0
    assert set(REPORT_KEYS) <= collect_key_paths(read_json(Path("report.json")))


def test_evaluation_has_documented_keys():
    run_ffmpeg("-i", SAMPLES / "lips.mp4", "-i", FORMATS / "voice-1.flac", "-c:v", "copy", "a.mkv")
    shutil.copy(SAMPLES / "lips.mp4", "no-audio.mp4")
    Path("clips.tsv").write_text("path\tspeaker\ttext\na.mkv\tann\tplace green with q seven again\nno-audio.mp4\t\t\n")
    result = run_cli("evaluate", "clips.tsv", "-o", "scores", "--recogniser", "grammar", "--metrics", "wer")
    assert result.exit_code == 0, result.stderr
    assert set(EVALUATION_KEYS) <= collect_key_paths(read_json(Path("scores", "evaluation.json")))


def is_config_accepted(*arguments):
    """`train` validates its settings before it opens a corpus, so valid ones fail on the missing corpus."""
    result = run_cli("train", "generator", "missing-corpus", "-o", "run", *arguments)
    return result.exit_code == 1 and "missing-corpus" in result.stderr


def test_documented_config_keys_are_accepted():
    assert [assignment for assignment in ASSIGNMENTS if not is_config_accepted("--set", assignment)] == []
    assert not is_config_accepted("--set", "generator.unknown=1")
    assert not is_config_accepted("--set", "model.sampling.unknown=1")


@pytest.mark.parametrize("preset", ["builtin", "paper"])
def test_documented_preset_is_accepted(preset):
    Path("config.toml").write_text(f'preset = "{preset}"\n')
    assert is_config_accepted("--config", preset)
    assert is_config_accepted("--config", "config.toml")


def test_documented_extras_and_make_targets_exist():
    """`--markers` no longer needs its extra, and pip only warns about an unknown one."""
    extras = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert {"adapt", "cluster", "train", "evaluate", "paper"} <= extras.keys()
    targets = re.findall(r"^(\w+):", (REPOSITORY / "Makefile").read_text(), re.MULTILINE)
    assert {"demo", "test", "wheel", "bench"} <= set(targets)

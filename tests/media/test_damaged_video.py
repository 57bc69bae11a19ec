"""Damaged video frames are identified, are not used for lip reading, and are reported."""

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from l2s_dub import Dubber, DubError, Options
from l2s_dub.alignment.aligned_lines import AlignedLine, SpeechSpec
from l2s_dub.alignment.damaged_lines import DAMAGE_REASON, flag_damaged_lines
from l2s_dub.media.bitstream import H264Checker, HevcChecker, Mpeg2Checker, PacketStatus
from l2s_dub.media.frames import read_frames
from l2s_dub.phones import SILENCE, PhoneSequence
from l2s_dub.results import Line, Word
from l2s_dub.vision.active_speaker import ActiveSpeakerTrack
from support.media import LIPS_TEXT, LIPS_VIDEO, create_media, get_text, get_words, pack_i420, run_program
from support.muxing import probe_video
from support.timelines import create_timeline

TEST_PATTERN = "-f lavfi -i testsrc2=s=128x96:d=2.4"
GOP_SIZE = 20
X264_OPTIONS = "-c:v libx264 -threads 1 -x264-params keyint=20:scenecut=0:b-adapt=0:bframes=2:b-pyramid=none"
X265_OPTIONS = "-c:v libx265 -preset ultrafast -x265-params log-level=none:keyint=20:scenecut=0:bframes=2"
MPEG2_OPTIONS = "-c:v mpeg2video -q:v 3 -g 20"
ENCODINGS = {
    "h264.mp4": X264_OPTIONS,
    "h264.ts": X264_OPTIONS,
    "h264-open-gop.mkv": f"{X264_OPTIONS}:open-gop=1",
    "hevc.mp4": X265_OPTIONS,
    "mpeg2.ts": f"{MPEG2_OPTIONS} -bf 2",
    "mpeg2-no-b-frames.mkv": MPEG2_OPTIONS,
}


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    directory = tmp_path_factory.mktemp("sources")
    return {name: create_media(directory / name, TEST_PATTERN, options) for name, options in ENCODINGS.items()}


def overwrite_second_half(data):
    return data[: len(data) // 2].ljust(len(data) - 1, b"\0") + data[-1:]


def overwrite_all(data):
    return b"\xff" * len(data)


def zero_middle(data):
    return data[: len(data) // 2] + bytes(16) + data[len(data) // 2 + 16 :]


def drop_packet(_):
    return None


def damage_packet(source, output_path, packet_index, transform):
    """Copy `source` to `output_path`, with `transform` applied to packet `packet_index`. None drops the packet."""
    with av.open(source) as container, av.open(output_path, "w") as output_container:
        stream = output_container.add_stream_from_template(container.streams.video[0], opaque=True)
        for index, packet in enumerate(packet for packet in container.demux(video=0) if packet.size):
            if index == packet_index:
                data = transform(bytes(packet))
                if data is None:
                    continue
                packet.update(data)
            packet.stream = stream
            output_container.mux(packet)
    return output_path


def find_reference_packet(video_path, min_index):
    """Return the index of the first packet from `min_index` on that contains a P frame."""
    with av.open(video_path) as container:
        packets = [packet for packet in container.demux(video=0) if packet.size]
    return next(
        index
        for index, packet in enumerate(packets[min_index:], min_index)
        if not packet.is_keyframe and packet.pts > max(earlier.pts for earlier in packets[:index])
    )


def decode_video(video_path):
    """Return the frames of `video_path` and the set of its damaged frame indices."""
    damaged_indices = set()
    frames = [pack_i420(planes) for planes in read_frames(probe_video(video_path), None, damaged_indices.update)]
    return frames, damaged_indices


def assert_only_intact_frames_are_used(video_path, source):
    expected_frames, _ = decode_video(source)
    frames, damaged_indices = decode_video(video_path)
    assert damaged_indices
    assert len(frames) == len(expected_frames)
    for index, frame in enumerate(frames):
        if index not in damaged_indices:
            assert np.array_equal(frame, expected_frames[index]), index
        elif index:
            assert np.array_equal(frame, frames[index - 1]), index
    return damaged_indices


@pytest.mark.parametrize("transform", [overwrite_second_half, drop_packet])
@pytest.mark.parametrize("name", ENCODINGS)
def test_damage_extends_to_the_next_key_frame(sources, name, transform, tmp_path):
    packet_index = find_reference_packet(sources[name], GOP_SIZE + 5)
    video_path = damage_packet(sources[name], tmp_path / name, packet_index, transform)
    if name == "mpeg2-no-b-frames.mkv" and transform is drop_packet:
        _, damaged_indices = decode_video(video_path)
        assert damaged_indices == set(range(packet_index + 1, 2 * GOP_SIZE))
    else:
        damaged_indices = assert_only_intact_frames_are_used(video_path, sources[name])
        assert damaged_indices <= set(range(GOP_SIZE, 2 * GOP_SIZE + 3))


def test_frame_that_only_the_decoder_flags_is_damaged(sources, tmp_path):
    def invert_second_half(data):
        return data[: len(data) // 2] + bytes(byte ^ 0xFF for byte in data[len(data) // 2 :])

    source = sources["mpeg2-no-b-frames.mkv"]
    video_path = damage_packet(source, tmp_path / "in.mkv", 30, invert_second_half)
    assert assert_only_intact_frames_are_used(video_path, source) == set(range(29, 2 * GOP_SIZE))


@pytest.mark.parametrize("core_count", [0, 1, 7])
@pytest.mark.parametrize("packet_index", [GOP_SIZE - 2, GOP_SIZE + 1, 55])
def test_undecodable_packet_is_located_with_any_thread_count(sources, core_count, packet_index, monkeypatch, tmp_path):
    monkeypatch.setattr("l2s_dub.media.video_decoder.count_cores", lambda: core_count)
    video_path = damage_packet(sources["h264.mp4"], tmp_path / "in.mp4", packet_index, overwrite_all)
    damaged_indices = assert_only_intact_frames_are_used(video_path, sources["h264.mp4"])
    assert {index // GOP_SIZE for index in damaged_indices} == {packet_index // GOP_SIZE}


def test_zero_filled_slice_data_is_detected(sources):
    with av.open(sources["h264.mp4"]) as container:
        checker = H264Checker(container.streams.video[0].codec_context.extradata)
        data = [bytes(packet) for packet in container.demux(video=0)]
    assert checker.check_packet(data[0] + bytes(32), True) is PacketStatus.NO_ERROR
    assert checker.check_packet(zero_middle(data[1]), False) is PacketStatus.DATA_LOST


@pytest.mark.parametrize("name", ENCODINGS)
def test_intact_files_and_their_lossless_trims_have_no_damage(sources, name, tmp_path):
    source = sources[name]
    video_paths = [
        source,
        create_media(tmp_path / "edit-list.mov", "-ss 1 -i", source, "-t 1.1 -c copy"),
        create_media(tmp_path / "between-key-frames.mkv", "-i", source, "-ss 0.3 -c copy -copyinkf"),
    ]
    assert [decode_video(video_path)[1] for video_path in video_paths] == [set()] * len(video_paths)


def test_concatenated_transport_streams_have_no_damage(sources, tmp_path):
    for name in ("h264.ts", "mpeg2.ts"):
        (tmp_path / name).write_bytes(sources[name].read_bytes() * 2)
        assert not decode_video(tmp_path / name)[1]


@pytest.mark.parametrize(
    "options",
    ["-x264-params cqm=jvt:slices=3", "-flags +ildct", "-pix_fmt yuv444p", "-profile:v baseline", "-g 1", "-bf 16"],
)
def test_h264_coding_tools_cause_no_false_positive(options, tmp_path):
    assert not decode_video(create_media(tmp_path / "in.mp4", TEST_PATTERN, "-c:v libx264", options))[1]


@given(st.binary(max_size=40), st.lists(st.binary(max_size=60), max_size=4), st.sampled_from([0x00, 0x41, 0x65, 0x67]))
def test_bitstream_checks_accept_arbitrary_bytes(extradata, payloads, header):
    for checker in (H264Checker(extradata), H264Checker(b"\1" + extradata), HevcChecker(extradata), Mpeg2Checker()):
        for payload in payloads:
            assert checker.check_packet(bytes([0, 0, 1, header]) + payload, False) in PacketStatus


def create_aligned_line(source):
    """Return an aligned line of five words, each 0.4 s long, from 1 s to 3 s."""
    words = tuple(Word(word, 1 + 0.4 * index, 1.4 + 0.4 * index) for index, word in enumerate("abcde"))
    tokens = np.full(100, SILENCE + 1)
    line = Line(1, 3, 1, source, "a b c d e", voiced=True, words=words)
    return AlignedLine(line, SpeechSpec(50, PhoneSequence(tokens, np.zeros_like(tokens))))


@given(st.integers(0, 99), st.integers(1, 60), st.sampled_from(["lips", "script"]))
def test_damage_needs_review_and_overlaps_no_lip_read_word(start_frame, frame_count, source):
    damaged_range = range(start_frame, min(100, start_frame + frame_count))
    speaker_track = ActiveSpeakerTrack([create_timeline(1, np.full(100, 2.0), damaged_ranges=[damaged_range])])
    lines = [result.line for result in flag_damaged_lines([create_aligned_line(source)], speaker_track)]
    assert any(line.doubtful if line.voiced else line.reason == DAMAGE_REASON for line in lines)
    voiced_lines = [line for line in lines if line.voiced]
    if source == "script":
        assert [line.text for line in voiced_lines] == ["a b c d e"]
        return
    for line in voiced_lines:
        assert line.end_s * 25 < damaged_range.start or line.start_s * 25 > damaged_range.stop


def test_line_far_from_damage_is_unchanged():
    speaker_track = ActiveSpeakerTrack([create_timeline(1, np.full(100, 2.0), damaged_ranges=[range(95, 100)])])
    aligned_line = create_aligned_line("lips")
    unchanged_line, damage_line = flag_damaged_lines([aligned_line], speaker_track)
    assert unchanged_line is aligned_line
    assert not damage_line.line.voiced
    assert damage_line.line.end_s == 4


@pytest.fixture(scope="module")
def damaged_sample(tmp_path_factory):
    """The sample, damaged from about 2 s to its end."""
    directory = tmp_path_factory.mktemp("damaged")
    source = create_media(directory / "source.mp4", "-i", LIPS_VIDEO, "-preset veryfast -threads 1 -crf 18 -bf 0")
    return damage_packet(source, directory / "in.mp4", 50, overwrite_second_half)


def test_no_words_are_read_from_damaged_frames(dubber, damaged_sample):
    with dubber.analysed(damaged_sample) as analysis:
        plan = analysis.plan
    assert not get_words(plan)
    assert DAMAGE_REASON in [line.reason for line in plan.unvoiced]
    assert any("damaged at 1.96-3.32 s" in note for note in plan.notes)
    assert plan.needs_review


def test_script_is_voiced_across_damaged_frames(dubber, baseline_plan, damaged_sample):
    with Dubber(Options(text=LIPS_TEXT), dubber.model_cache).analysed(damaged_sample) as analysis:
        plan = analysis.plan
    assert get_text(plan) == LIPS_TEXT
    expected_times_s = [word.start_s for word in get_words(baseline_plan)]
    assert [word.start_s for word in get_words(plan)] == pytest.approx(expected_times_s, abs=0.3)
    assert plan.lines[-1].doubtful


def test_video_without_intact_frames_is_rejected(dubber, tmp_path):
    video_path = damage_packet(LIPS_VIDEO, tmp_path / "in.mp4", 0, overwrite_second_half)
    assert run_program("ffprobe", "-show_entries packet=flags -of csv", video_path).count(b"K") == 1
    with pytest.raises(DubError, match=r"damaged at 0\.00-3\.32 s"):
        dubber.dub(video_path, tmp_path / "out.wav")

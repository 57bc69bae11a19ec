"""Face IDs do not depend on --from."""

from l2s_dub import Dubber, Options
from support.media import FAST_ENCODE_OPTIONS, LIPS_TEXT, LIPS_VIDEO, SCRIPT_VIDEO, create_media


def test_face_ids_in_a_range_equal_those_of_the_whole_video(tmp_path):
    """Face 1 is visible only in the first second, more than 20 s before the range."""
    graph = "[1]trim=end=1[a];[0]tpad=start=550[b];[a]tpad=stop=608[d];[d][b]hstack"
    video = create_media(
        tmp_path / "in.mp4", "-i", LIPS_VIDEO, "-i", SCRIPT_VIDEO, "-filter_complex", graph, FAST_ENCODE_OPTIONS
    )
    with Dubber(Options(start=22)).analysed(video) as analysis:
        assert [(line.face, line.text) for line in analysis.plan.lines] == [(2, LIPS_TEXT)]

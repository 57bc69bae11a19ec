"""The declarations of the options that several commands share.

These are assignments because Typer ignores the annotations inside a `type` alias.
`parser=str` passes any value on to `Options`, which validates it with the same message as for a library caller.
"""

from typing import Annotated

from typer import Option

from l2s_dub.options import ReaderName, TrackerName
from l2s_dub.results import AudioMode

TextOption = Annotated[
    str | None, Option("--text", metavar="WORDS", help="The spoken words. Default: read them from the lips.")
]
ScriptOption = Annotated[
    str | None,
    Option(
        "--script",
        metavar="FILE|auto",
        help="The spoken words, as plain text, SRT, WebVTT or ASS. auto: each input's own sidecar file.",
    ),
]
FindScriptOption = Annotated[
    bool,
    Option(
        "--find-script/--no-find-script",
        help="Use the input's subtitles, or a .txt file next to it, as the script if they match the lips.",
    ),
]
RetakeOption = Annotated[
    str | None, Option("--retake", metavar="FILE", help="Read the lines from an edited --lines file.")
]
GuessOption = Annotated[bool, Option("--guess", help="Also voice lines whose words cannot be read reliably.")]
FaceOption = Annotated[
    int | None, Option("--face", metavar="N", help="Voice only this face. Default: every face that speaks.")
]
StartOption = Annotated[
    str | None, Option("--from", metavar="TIME", help="Start of the range to voice: seconds, M:SS or a timecode.")
]
EndOption = Annotated[str | None, Option("--to", metavar="TIME", help="End of the range to voice.")]
AudioOption = Annotated[
    AudioMode | None,
    Option(
        "--audio",
        metavar="MODE",
        parser=str,
        help="add (default): keep the input's audio tracks. replace: remove them. fill: voice only their dropouts.",
    ),
]
LinesOption = Annotated[
    str | None, Option("--lines", metavar="FILE.toml", help="Write an editable line file for --retake.")
]
ReportOption = Annotated[
    str | None,
    Option("--report", metavar="FILE|-", help="Write the lines and their times as JSON. -: standard output."),
]
OverwriteOption = Annotated[bool, Option("--overwrite", help="Replace existing outputs.")]
ModelOption = Annotated[str | None, Option("--model", metavar="NAME|PATH", help="The model bundle. Default: builtin.")]
ReaderOption = Annotated[
    ReaderName,
    Option(
        "--reader",
        metavar="NAME|none",
        parser=str,
        help="The lip reader: builtin, auto-avsr, or auto for both. none: generate audio from the lips, without words.",
    ),
]
TrackerOption = Annotated[
    TrackerName, Option("--tracker", metavar="mesh|fan", parser=str, help="The facial landmark tracker.")
]
StepsOption = Annotated[
    int | None, Option("--steps", metavar="N", help="The number of sampling steps. Default: set by the model.")
]
DeviceOption = Annotated[str, Option("--device", metavar="DEVICE", help="auto, cpu, cuda, cuda:1 and so on.")]

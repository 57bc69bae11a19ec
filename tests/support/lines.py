"""Three consecutive script lines of face 1, one second each."""

from l2s_dub import Line, Word

CONFIDENT_LINE = Line(0, 1, 1, "script", "Hello.", 0.99, voiced=True, words=(Word("Hello.", 0, 1, 0.99),))
DOUBTFUL_LINE = Line(
    1,
    2,
    1,
    "script",
    "So it goes.",
    0.31,
    voiced=True,
    doubtful=True,
    reason="it may be misplaced",
    words=(Word("So", 1, 1.3, 0.55), Word("it", 1.3, 1.6, 0.95), Word("goes.", 1.6, 2, 0.12)),
)
OFF_SCREEN_LINE = Line(
    2,
    3,
    1,
    "script",
    "Over here.",
    0.9,
    voiced=True,
    speaker="ANN",
    off_screen=True,
    words=(Word("Over", 2, 2.5, 0.9), Word("here.", 2.5, 3, 0.9)),
)

"""Export of a plan as a JSON report, a line file, subtitles, markers or HTML."""

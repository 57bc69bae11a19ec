"""The line file, and the edits that a retake applies to it."""

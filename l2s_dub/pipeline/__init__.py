"""The stages of a dub, one in each module. `dubber` calls them in order."""

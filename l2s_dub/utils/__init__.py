"""Helpers that know nothing of dubbing, one job in each module."""

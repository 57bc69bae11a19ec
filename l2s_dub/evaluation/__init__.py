"""Evaluation of a model: dubs clips that have ground-truth audio, and scores the dubs against it."""

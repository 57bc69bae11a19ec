"""Corpus preparation and the training of a bundle's networks."""

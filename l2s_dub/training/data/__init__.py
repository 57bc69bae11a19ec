"""Corpus preparation, storage, sampling and augmentation."""

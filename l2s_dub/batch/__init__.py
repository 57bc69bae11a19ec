"""Batch processing: job planning, resumption, and the local and Dask executors."""

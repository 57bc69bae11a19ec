"""Self-contained HTML pages, which run no scripts and make no requests."""

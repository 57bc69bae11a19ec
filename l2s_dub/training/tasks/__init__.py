"""One training task per network: how its batches are sampled and its losses computed."""

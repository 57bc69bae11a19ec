"""Third-party pretrained networks, and the model store.

Each network is built from its config, and gets its weights from `load_pretrained` or from a bundle.
"""

"""Auto-AVSR (Ma et al., 2023), the open-vocabulary lip reader. Attribute names match the published checkpoint."""

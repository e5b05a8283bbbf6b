"""Fast paths for tree ensembles."""

"""Shapley values of the mean output of each cell of rows. Engines know nothing of fairness."""

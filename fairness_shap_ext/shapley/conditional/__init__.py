"""Shapley values where absent features follow their distribution given the present ones."""

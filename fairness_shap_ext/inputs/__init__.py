"""Frames, labels, groups and options: checked once, at the boundary."""

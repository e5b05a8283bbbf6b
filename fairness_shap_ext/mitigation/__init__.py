"""Repair a frozen model with a perturbation of its logits."""

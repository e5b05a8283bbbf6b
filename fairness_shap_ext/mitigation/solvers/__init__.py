"""Ways to learn a perturbation. Each turns a `Training` and a `Goal` into a `Candidate`."""

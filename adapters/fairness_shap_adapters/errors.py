"""Errors that several adapters raise."""


def not_fitted(model: object) -> ValueError:
    return ValueError(f"The {type(model).__name__} is not fitted. Fit or load it first.")


def not_a_classifier(framework: str, objective: str) -> TypeError:
    return TypeError(
        f"The {framework} model has the objective {objective!r}, which is not that of a classifier "
        "of one target. Pass a function of rows, and declare its output with "
        "adapt(function, returns=...)."
    )

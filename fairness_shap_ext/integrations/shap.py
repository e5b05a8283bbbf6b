"""The drop-in: ``shap.Explainer(model, background, game=...)``."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import IO, Any, NoReturn

import numpy as np
import pandas as pd
import shap
from numpy.typing import NDArray
from shap._serializable import Deserializer, Serializer

from fairness_shap_ext.conversions.from_fairlearn import as_game
from fairness_shap_ext.explanation.api import explain
from fairness_shap_ext.explanation.result import FairnessExplanation
from fairness_shap_ext.inputs.messages import listing, require_choice
from fairness_shap_ext.inputs.table import as_table
from fairness_shap_ext.models import adapt

_OPTIONS = [name for name in inspect.signature(explain).parameters if name not in ("model", "X")]
_METHODS = {"auto": "auto", "exact": "exact", "permutation": "sampling"}
_SHAP_MAX_SAMPLES = 100
_MASKER_BLOCK = "fairness_shap_ext.FairnessMasker"

# shap's arguments that set nothing here: the values that ask for what happens anyway, and the
# advice for any other.
_FIXED: dict[str, tuple[tuple[Any, ...], str]] = {
    "link": ((shap.links.identity,), "Leave it out; output='margin' explains the raw score."),
    "model_output": ((), "Use output='probability', 'decision' or 'margin' instead."),
    "outputs": ((None,), "Leave it out, and choose the class with positive_label."),
    "output_names": ((None,), "Leave it out; fse.adapt(model, classes=...) names the classes."),
    "main_effects": ((False,), "Leave it out: only Shapley values are computed."),
    "interactions": ((False,), "Leave it out; feature_groups makes features play as one."),
    "approximate": ((False,), "Leave it out, and trade accuracy for time with tolerance."),
    "batch_size": (("auto",), "Leave it out: batches are sized by their memory."),
    "feature_perturbation": (
        ("auto", "interventional"),
        "Leave it out, and choose with marginalization='marginal' or 'conditional'.",
    ),
    "error_bounds": ((False, True), "Leave it out: error_std is always set."),
    "check_additivity": ((False, True), "Leave it out: the values always sum to the gap."),
    "linearize_link": ((False, True), "Leave it out: there is no link."),
}


class FairnessMasker(shap.maskers.Masker):  # type: ignore[misc]
    """A background and a game. As the masker of ``shap.Explainer`` it selects `FairnessExplainer`.

    Parameters
    ----------
    background : array or frame, optional
        The rows that absent features come from; default the rows explained. Every row counts.
    game : str, Game or fairlearn Moment, optional
        As for `explain`; default demographic parity.
    **options
        Other options of `explain`. The explainer's own, and those of a call, take precedence.

    Attributes
    ----------
    options : dict
        All of the above, as `explain` takes them.

    Examples
    --------
    >>> X = np.array([[0.2, 0.0], [0.4, 1.0], [0.6, 0.0], [0.8, 1.0]])
    >>> masker = FairnessMasker(X, game="demographic_parity", reference="F")
    >>> shap.Explainer(lambda rows: rows[:, 0], masker)(X, sensitive_features=[*"FFMM"]).values
    array([[0.4, 0. ]])
    """

    def __init__(self, background: Any = None, game: Any = None, **options: Any) -> None:
        self.options = _read_masker(background) | _read_options({"game": game, **options})

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Refuse to mask: only an explainer that would ignore the game asks for this."""
        self._refuse("an explainer of single rows")

    def _refuse(self, explainer: str) -> NoReturn:
        raise TypeError(
            f"A FairnessMasker was given to {explainer}, which would ignore its game. Use "
            "shap.Explainer(model, masker), or pass the background itself for ordinary values."
        )

    def save(self, out_file: IO[bytes]) -> None:
        """Write the background, the game and the options to a binary stream."""
        super().save(out_file)
        with Serializer(out_file, _MASKER_BLOCK, version=0) as stream:
            stream.save("options", self.options)

    @classmethod
    def load(cls, in_file: IO[bytes], instantiate: bool = True) -> Any:
        """Read what `save` wrote. This unpickles, so the file must be one that you trust."""
        if instantiate:
            return cls._instantiated_load(in_file)
        with Deserializer(in_file, _MASKER_BLOCK, min_version=0, max_version=0) as stream:
            # shap passes on named parameters only, so the options travel inside a masker.
            return {"background": FairnessMasker(**stream.load("options"))}


class FairnessExplainer(shap.Explainer):  # type: ignore[misc]
    """What ``shap.Explainer`` becomes when it is given a `game` or a `FairnessMasker`.

    Parameters
    ----------
    model : object or callable
        As for `explain`.
    masker : array, frame, FairnessMasker or shap.maskers.Independent, optional
        The background; default the rows explained. Every row counts.
    link, output_names, linearize_link
        Present so that positions match shap's. A link or output names are refused.
    algorithm : {"auto", "exact", "permutation"}
        shap's name for `method`; ``"permutation"`` means ``"sampling"``.
    feature_names : sequence of str, optional
        Names for the columns of an array.
    seed : int, optional
        shap's name for `random_state`.
    **options
        `game`, and any other option of `explain`. Those of a call take precedence.

    Examples
    --------
    >>> X = np.array([[0.2, 0.0], [0.4, 1.0], [0.6, 0.0], [0.8, 1.0]])
    >>> explainer = shap.Explainer(lambda rows: rows[:, 0], X, game="demographic_parity")
    >>> result = explainer(X, sensitive_features=[*"FFMM"])
    >>> type(explainer).__name__, result.contrasts, result.values
    ('FairnessExplainer', ['F - M'], array([[-0.4,  0. ]]))
    """

    def __init__(
        self,
        model: Any,
        masker: Any = None,
        link: Callable[..., Any] = shap.links.identity,
        algorithm: str = "auto",
        output_names: list[str] | None = None,
        feature_names: list[str] | None = None,
        linearize_link: bool = True,
        seed: int | None = None,
        **options: Any,
    ) -> None:
        if "background" in options:
            if masker is not None:
                raise TypeError("masker and background both give the background. Pass only one.")
            masker = options.pop("background")
        # Defaults stay out, or they would override what the masker holds.
        if algorithm != "auto":
            options["algorithm"] = algorithm
        if feature_names is not None:
            options["feature_names"] = feature_names
        fairness = FairnessMasker(
            masker, link=link, output_names=output_names, seed=seed, **options
        )
        # shap never sees the background, which it would cut to 100 rows.
        super().__init__(model, feature_names=fairness.options.get("feature_names"))
        self.masker = fairness

    def __call__(self, X: Any, y: Any = None, **options: Any) -> shap.Explanation:
        """Return a 2-D ``shap.Explanation``, contrasts by features; shap's plots take a row."""
        return self.explain(X, y, **options).to_shap()

    def explain(self, X: Any, y: Any = None, **options: Any) -> FairnessExplanation:
        """Return the whole result, with the totals, the groups' rates and its own plots."""
        return explain(self.model, X, **self.masker.options | _read_options({"y": y, **options}))

    def shap_values(self, X: Any, y: Any = None, **options: Any) -> NDArray[np.float64]:
        """Return the values alone, contrasts by features."""
        return self.explain(X, y, **options).values

    def explain_row(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Refuse: a game has no value for a single row."""
        raise TypeError(
            "explain_row takes one row, but a fairness game is played over many. Call the "
            "explainer on all the rows, or build one without a game for values of single rows."
        )

    @staticmethod
    def supports_model_with_masker(model: Any, masker: Any) -> bool:
        """Whether the model is one that `explain` takes, and the masker can be its background."""
        try:
            adapt(model)
            _read_masker(masker)
        except (TypeError, ValueError):
            return False
        return True

    def save(
        self,
        out_file: IO[bytes],
        model_saver: str | Callable[..., Any] | None = "auto",
        masker_saver: str | Callable[..., Any] = "auto",
    ) -> None:
        """Write the model, the background, the game and the options to a binary stream."""
        if not masker_saver:
            raise ValueError(
                f"masker_saver={masker_saver!r} would leave out the masker, which holds the game. "
                "Leave it out, or pass a function that writes the masker."
            )
        super().save(out_file, model_saver, masker_saver)

    @classmethod
    def load(
        cls,
        in_file: IO[bytes],
        model_loader: Callable[..., Any] | None = None,
        masker_loader: Callable[..., Any] | None = None,
        instantiate: bool = True,
    ) -> Any:
        """Read what `save` wrote. This unpickles, so the file must be one that you trust."""
        loaded = super().load(in_file, model_loader, masker_loader, instantiate)
        if not instantiate:
            del loaded["link"]  # in another process it is a copy of the identity, so refused
        return loaded


def _read_options(given: dict[str, Any]) -> dict[str, Any]:
    """Turn arguments under shap's names or ours into options of `explain`."""
    options: dict[str, Any] = {}
    spelled: dict[str, str] = {}
    for name, value in given.items():
        if name in _FIXED:
            _require_fixed(name, value)
        elif value is not None or name not in ("game", "y", "seed"):
            option, setting = _translate(name, value)
            if spelled.setdefault(option, name) != name:
                raise TypeError(f"{spelled[option]} and {name} set the same thing. Pass only one.")
            options[option] = setting
    return options


def _translate(name: str, value: Any) -> tuple[str, Any]:
    match name:
        case "seed":
            return "random_state", value
        case "silent":
            return "progress", not value
        case "algorithm":
            require_choice("With a game, algorithm", value, _METHODS)
            return "method", _METHODS[value]
        case "max_evals" if value == "auto":
            return name, None
        case "game":
            return name, as_game(value)
        case "background":
            return name, _read_background(value)
    if name not in _OPTIONS:
        raise TypeError(
            f"{name!r} is not an option of an explainer with a game. "
            f"Choose from {listing(_OPTIONS)}."
        )
    return name, value


def _require_fixed(name: str, value: Any) -> None:
    harmless, advice = _FIXED[name]
    # By type first, since an array cannot say whether it equals a default.
    if not any(type(value) is type(other) and value == other for other in harmless):
        shown = getattr(value, "__name__", None) or repr(value)
        raise ValueError(f"{name}={shown} does not apply to a fairness game. {advice}")


def _read_masker(masker: Any) -> dict[str, Any]:
    if isinstance(masker, FairnessMasker):
        return masker.options
    return {"background": _read_background(masker)}


def _read_background(masker: Any) -> Any:
    # The class itself, since a subclass may mask in another way; a mean stands for no rows.
    if type(masker) is shap.maskers.Independent and not hasattr(masker, "mean"):
        return _rows_of(masker)
    if callable(masker) or isinstance(masker, dict | tuple):
        raise TypeError(
            f"The masker is of type {type(masker).__name__}, but a fairness game takes absent "
            "features from rows. Pass the background rows themselves, as an array or a frame; "
            "feature_groups makes columns play together."
        )
    if masker is not None:
        as_table(masker, "background")
    return masker


def _rows_of(masker: shap.maskers.Independent) -> Any:
    # Any other limit was the user's own choice.
    if masker.shape[0] == masker.max_samples == _SHAP_MAX_SAMPLES:
        raise ValueError(
            f"The Independent masker holds {_SHAP_MAX_SAMPLES} rows, the size to which shap cuts "
            "a larger background, but here every row should count. Pass the background itself "
            "in place of the masker."
        )
    if not masker.output_dataframe:
        return masker.data
    return pd.DataFrame(masker.data, columns=masker.feature_names).infer_objects()

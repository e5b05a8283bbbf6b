"""The same weights in torch and Keras, against the fastest shap explainer that runs on each."""

import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise
from typing import Any
from unittest import mock

import numpy as np
import shap

from benchmarks import peers
from benchmarks.harness import Report, duration, timed
from benchmarks.peers import Local, against
from benchmarks.reference import Reference, Score, gaps, monte_carlo
from benchmarks.shapes import Shape, census

SMALL, LARGE = (64, 64), (320, 320)  # hidden layers
_EXPLAINERS = ("Deep", "Gradient", "Permutation", "Kernel")
_MANY_PARAMETERS, _TARGET_SHARE = 100_000, 0.8


def run(quick: bool) -> None:
    shape, notes = standardised(quick), []
    report = Report(
        f"Networks at the default tolerance, against shap with 100 background rows ({shape.label})",
        *("Network", "Fastest in shap", "Its time", "Its error", "Ours", "Our error", "Speed"),
        *("Inside the network", "Reference's standard error"),
    )
    for hidden in [SMALL] if quick else [SMALL, LARGE]:
        n_parameters = sum(weights.numel() for weights in in_torch(hidden, quick).parameters())
        for framework, make in (("torch", in_torch), ("Keras", in_keras)):
            model, label = make(hidden, quick), f"{framework}, {n_parameters:,} parameters"
            seconds, _ = timed(partial(shape.explain, model), 1 if quick else 3)
            name, theirs, note = _fastest_peer(model, shape, quick)
            notes.append(f"- {label}: {note}.")

            # Both are judged on the rows that shap got through, with the whole background.
            sample = theirs.sample
            truth = _reference(_scorer(in_torch(hidden, quick)), sample, shape, quick)
            their_error = truth.error([gaps(theirs.local, sample.groups)])
            error = truth.error([sample.explain(model, background=shape.X).values])
            share = _share_inside(model, shape)
            verdict = "met" if share >= _TARGET_SHARE else "MISSED"
            target = f" (target {_TARGET_SHARE:.0%}: {verdict})"
            report.add(
                *(label, name, theirs, f"{their_error:.1e}", duration(seconds)),
                f"{error:.1e} (target smaller: {'met' if error < their_error else 'MISSED'})",
                against(theirs.seconds / seconds, 50),
                f"{share:.0%}" + target * (n_parameters >= _MANY_PARAMETERS),
                f"{truth.std_error:.1e}",
            )
    print("\nErrors are from one seed, on the rows that shap was timed on. Each explainer's time,")
    print("extrapolated from a short trial:\n", *notes, sep="\n")


@cache
def standardised(quick: bool) -> Shape:
    shape = census(quick)
    centre, spread = shape.X_train.mean(), shape.X_train.std()
    X_train, X = (((rows - centre) / spread).astype("float32") for rows in (shape.X_train, shape.X))
    return replace(shape, X_train=X_train, X=X)


@cache
def in_torch(hidden: tuple[int, ...], quick: bool) -> Any:
    import torch
    from torch import nn

    torch.manual_seed(0)
    shape = standardised(quick)
    X = torch.tensor(shape.X_train.to_numpy())
    y = torch.tensor(shape.y_train, dtype=X.dtype)
    layers = [(nn.Linear(*sizes), nn.ReLU()) for sizes in pairwise([X.shape[1], *hidden])]
    module = nn.Sequential(*sum(layers, ()), nn.Linear(hidden[-1], 1), nn.Sigmoid())
    optimiser = torch.optim.Adam(module.parameters())
    for _ in range(5):
        for rows in torch.randperm(len(X)).split(256):
            optimiser.zero_grad()
            nn.functional.binary_cross_entropy(module(X[rows])[:, 0], y[rows]).backward()
            optimiser.step()
    return module.eval()


@cache
def in_keras(hidden: tuple[int, ...], quick: bool) -> Any:
    import keras

    layers = [keras.layers.Dense(size, "relu") for size in hidden]
    inputs = keras.Input((standardised(quick).X.shape[1],))
    model = keras.Sequential([inputs, *layers, keras.layers.Dense(1, "sigmoid")])
    model.set_weights([w.detach().numpy().T for w in in_torch(hidden, quick).parameters()])
    return model


def _is_keras(model: Any) -> bool:
    return hasattr(model, "predict_on_batch")


def _as_input(model: Any, rows: Any) -> Any:
    import torch

    array = np.array(rows, np.float32)
    return array if _is_keras(model) else torch.from_numpy(array)


def _scorer(model: Any) -> Score:
    import torch

    def score(rows: np.ndarray) -> np.ndarray:
        with torch.no_grad():
            call = model.predict_on_batch if _is_keras(model) else model
            return np.asarray(call(_as_input(model, rows)))[:, 0]

    return score


def _reference(score: Score, sample: Shape, whole: Shape, quick: bool) -> Reference:
    X, background = sample.X.to_numpy(), whole.X.to_numpy()
    return monte_carlo(score, X, sample.groups, background, 500 if quick else 65_536)


def _fastest_peer(model: Any, shape: Shape, quick: bool) -> tuple[str, peers.Scaled, str]:
    trials, notes = {}, []
    with warnings.catch_warnings(action="ignore"):
        for name in _EXPLAINERS[:1] if quick else _EXPLAINERS:
            try:
                trials[name] = peers.scaled(partial(_shap, name, model, shape), shape, 0.3).seconds
                notes.append(f"{name} {duration(trials[name])}")
            except Exception as error:  # shap supports only some layers and versions
                notes.append(f"{name} raised {type(error).__name__}")
        best = min(trials, key=trials.__getitem__)
        theirs = peers.scaled(partial(_shap, best, model, shape), shape, 0.5 if quick else 8)
    return best, theirs, "; ".join(notes)


def _shap(name: str, model: Any, shape: Shape) -> Local:
    """One of shap's explainers, at its default effort."""
    background, explainer = peers.background_of(shape, 0), getattr(shap, f"{name}Explainer")
    convert: Callable[[Any], Any] = np.asarray
    if name in ("Deep", "Gradient"):
        convert = partial(_as_input, model)
        built = explainer(model, convert(background))
        values = partial(built.shap_values, **{"Deep": {"check_additivity": False}}.get(name, {}))
    elif name == "Kernel":
        values = partial(explainer(_scorer(model), convert(background)).shap_values, silent=True)
    else:
        built = explainer(_scorer(model), convert(background), seed=0)

        def values(rows: Any) -> np.ndarray:
            return built(rows, silent=True).values

    return lambda rows: np.reshape(values(convert(rows)), rows.shape)


def _share_inside(model: Any, shape: Shape) -> float:
    with _clocked(model, "predict_on_batch" if _is_keras(model) else "forward") as inside:
        seconds, _ = timed(partial(shape.explain, model), warm=False)
    return sum(inside) / seconds


@contextmanager
def _clocked(owner: Any, method: str) -> Iterator[list[float]]:
    """Record the CPU seconds of each call of the method."""
    original, seconds = getattr(owner, method), []

    def call(*arguments: Any) -> Any:
        start = time.process_time()
        result = original(*arguments)
        seconds.append(time.process_time() - start)
        return result

    with mock.patch.object(owner, method, call):
        yield seconds

"""One function for each command: from its flags to the library's call."""

from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import fairness_shap_ext as fse
from fairness_shap_ext import auditing
from fairness_shap_ext.auditing.spreadsheets import as_csv
from fairness_shap_ext.cli.errors import Exit, InputError
from fairness_shap_ext.cli.files import new_file
from fairness_shap_ext.cli.gap_check import check_gap
from fairness_shap_ext.cli.model_files import Loaded, load_model
from fairness_shap_ext.cli.record import with_sources
from fairness_shap_ext.cli.rows import Rows


def audit(options: Namespace) -> Exit:
    auditing.require_writable(options.out)
    loaded = None if options.model is None else _load(options)
    rows = Rows(options, loaded)
    X = rows.scores if loaded is None else rows.features()
    y, shared = rows.target, _shapley(options, rows)
    del rows  # and the file's text with it
    result = auditing.audit(
        loaded and loaded.model,
        X,
        y,
        scores=X.columns[0] if loaded is None else None,
        **shared,
        **_given(options, "bound", "min_share", "min_count", "confidence"),
    )
    result = with_sources(result, options)
    print(f"{result}\n\nReport: {result.save(options.out)}")
    return Exit.DONE if options.max_gap is None else check_gap(result, options)


def explain(options: Namespace) -> Exit:
    with ExitStack() as drafts:
        out = options.out and drafts.enter_context(new_file(options.out, "--out"))
        picture = options.plot and drafts.enter_context(new_file(options.plot, "--plot"))
        loaded = _load(options)
        rows = Rows(options, loaded)
        result = fse.explain(
            loaded.model,
            rows.features(),
            rows.target,
            **_shapley(options, rows),
            **_given(options, "output", "confidence", "tolerance", "max_evals"),
        )
        if out and out.suffix.lower() == ".json":
            result.save(out)
        elif out:
            out.write_bytes(as_csv(result.to_frame()))
        if picture:
            _draw(result, picture)
    print(result)
    return Exit.DONE


def mitigate(options: Namespace) -> Exit:
    with new_file(options.out, "--out") as out:
        loaded = _load(options)
        rows = Rows(options, loaded)
        X, people = rows.features(), rows.people()
        repair = fse.PerturbationMitigator(
            loaded.model,
            options.game,
            positive_label=rows.positive_label(),
            inputs=("score", "group") if options.read_group else None,
            random_state=options.seed,
            **_given(options, "bound", "min_ratio", "output", "threshold", "confidence"),
            **_given(options, "keep_rate", "allow_memorized"),
        ).fit(X, rows.target, **people)
        accuracy = repair.score(
            X, rows.target, people["sample_weight"], sensitive_features=rows.groups
        )
        repair.save(out)
    print(
        f"After the repair, on the {len(X):,} rows that it was fitted to:\n"
        f"  largest gap between groups  {repair.gap_:.4f}\n"
        f"  lowest rate over highest    {repair.ratio_:.4f}\n"
        f"  accuracy                    {accuracy:.4f}\n"
        f"The gap on new rows will differ by sampling error.\n\nRepair: {options.out}"
    )
    return Exit.DONE


def predict(options: Namespace) -> Exit:
    with new_file(options.out, "--out") as out:
        loaded = _load(options)
        repair = fse.PerturbationMitigator.load(options.repair, estimator=loaded.model)
        rows = Rows(options, loaded, list(getattr(repair, "feature_names_in_", ())))
        X = rows.features()
        decisions = repair.predict(X, sensitive_features=rows.groups)
        scores = repair.predict_proba(X, sensitive_features=rows.groups)
        columns = [
            pd.Series(np.arange(len(X)) + 1, name="data_row"),
            *rows.kept(),
            pd.Series(decisions, name="repaired_decision"),
            pd.DataFrame(scores, columns=[f"repaired_score_{label}" for label in repair.classes_]),
        ]
        out.write_bytes(as_csv(pd.concat(columns, axis=1)))
    print(f"Decisions for {len(X):,} rows: {options.out}")
    return Exit.DONE


def demo(options: Namespace) -> Exit:
    from fairness_shap_ext.demo import run_demo

    run_demo(options.out)
    return Exit.DONE


def _load(options: Namespace) -> Loaded:
    return load_model(
        options.model,
        allow_code=options.allow_code,
        trusted_types=options.trust_type,
        returns=options.returns,
        classes=options.classes,
    )


def _given(options: Namespace, *names: str) -> dict[str, Any]:
    """Those flags that were set, so that the defaults are the library's own."""
    return {name: value for name in names if (value := getattr(options, name)) is not None}


def _shapley(options: Namespace, rows: Rows) -> dict[str, Any]:
    """The keywords that `explain` and `audit` share."""
    return rows.people() | {
        "game": options.game,
        "threshold": options.threshold,
        "positive_label": rows.positive_label(),
        "reference": rows.reference(),
        "feature_groups": _feature_groups(options.feature_group),
        "random_state": options.seed,
        "n_jobs": options.jobs,
        "progress": options.progress,
    }


def _feature_groups(typed: list[list[str]] | None) -> Any:
    if typed is None or typed == [["auto"]]:
        return typed and "auto"
    groups = {name: columns for name, *columns in typed if columns}
    if len(groups) < len(typed):
        raise InputError(
            "Each --feature-group takes a name of its own and then its columns, or 'auto' alone."
        )
    return groups


def _draw(result: Any, path: Path) -> None:
    import matplotlib.pyplot as plt

    with plt.ioff():
        figure = result.plot().get_figure(root=True)
    figure.savefig(path, dpi=130)
    plt.close(figure)

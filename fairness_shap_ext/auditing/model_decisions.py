"""The decisions that a model makes, and the scores behind them."""

from typing import Literal

import numpy as np

from fairness_shap_ext.auditing.decisions import PURPOSE, Decisions, cut_rule
from fairness_shap_ext.explanation.subject import Subject
from fairness_shap_ext.inputs.classes import Classes
from fairness_shap_ext.mitigation.base import every_class, score_rows
from fairness_shap_ext.models.scoring import Scorer
from fairness_shap_ext.shapley.problem import Floats


def from_model(subject: Subject) -> Decisions:
    reader, classes = subject.readers[0], subject.classes
    positive, scorer = classes.require_positive(PURPOSE), reader.scorer
    answers = score_rows(scorer, reader.pool)
    decided, rule = every_class(scorer.finish(answers)), _rule(scorer, classes)
    scores: Floats | None = None
    kind: Literal["probability", "score"] | None = None
    if scorer.model.probability:
        if scorer.source != "probability":
            answers = score_rows(Scorer(scorer.model, "probability", "probability", 0), reader.pool)
        scores, kind = every_class(answers.astype(np.float64))[:, positive], "probability"
    elif scorer.model.margin:
        if scorer.source != "margin":
            answers = score_rows(Scorer(scorer.model, "margin", "margin", 0), reader.pool)
        margins = np.hstack([-answers, answers]) if answers.shape[1] == 1 else answers
        scores, kind = margins[:, positive].astype(np.float64), "score"
    return Decisions(subject.table, subject.people, classes, decided, rule, scores, kind)


def _rule(scorer: Scorer, classes: Classes) -> str:
    if scorer.drawn:
        return "the model draws it at random, so each row counts by its chance"
    if scorer.source == "decision":
        return "the model predicts it"
    if len(classes.values) > 2:
        return f"the model's {scorer.source} for it is higher than for any other outcome"
    scored = "it" if classes.positive else f"the other outcome, {classes.values[1]},"
    return cut_rule(f"the model's {scorer.source} for {scored}", scorer.threshold, classes)

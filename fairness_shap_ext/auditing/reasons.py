"""The principal reasons for one person's unfavourable decision under the corrected model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairness_shap_ext.auditing.alternatives import Chosen
from fairness_shap_ext.auditing.decisions import Decisions
from fairness_shap_ext.inputs.features import read_features
from fairness_shap_ext.inputs.messages import require_number
from fairness_shap_ext.inputs.players import Players
from fairness_shap_ext.inputs.table import Table, as_table

MOST_APPROVED = 2_000


@dataclass(frozen=True)
class Reasons:
    chosen: Chosen
    decisions: Decisions
    players: Players  # of the model's own columns, which the repair's begin with
    seed: int

    def of(self, row: Any, limit: int) -> pd.DataFrame:
        from fairness_shap_ext.explanation.local import explain_local

        require_number("n_reasons", limit, 1, whole=True)
        classes, mitigator = self.decisions.classes, self.chosen.mitigator
        favourable = classes.values[classes.positive]
        if not len(self.chosen.approved):
            raise ValueError("The corrected model approves nobody, so there is no one to compare.")
        both = self._with_approved(row)
        last = both.n_rows - 1
        person = both.take(np.array([last]))
        if mitigator.predict(person)[0] == favourable:
            raise ValueError(
                f"The corrected model gives this person the favourable outcome, {favourable!r}. "
                "Reasons are for those it declines."
            )
        members: dict[str, list[int]] = {}
        for position, label in enumerate(both.labels):
            is_own = position < len(self.players.of_column)
            name = self.players.names[self.players.of_column[position]] if is_own else label
            members.setdefault(name, []).append(position)
        local = explain_local(
            mitigator,
            person,
            background=both.take(np.arange(last)),
            output="probability",
            positive_label=favourable,
            feature_groups={name: [_key(both, c) for c in own] for name, own in members.items()},
            random_state=self.seed,
            progress=False,
        )
        values = [pd.Series(both.column(c)).iloc[-1:].tolist()[0] for c in range(both.n_columns)]
        own_values = ([values[c] for c in members[name]] for name in local.feature_names)
        frame = pd.DataFrame(
            {
                "feature": list(local.feature_names),
                "value": pd.Series(
                    [v[0] if len(v) == 1 else tuple(v) for v in own_values], dtype=object
                ),
                "contribution": local.values[0],
            }
        )
        against = frame[frame["contribution"] < 0]
        return against.nsmallest(limit, "contribution").reset_index(drop=True)

    def _with_approved(self, row: Any) -> Table:
        """A sample of the approved, then the person, in the types that the model takes."""
        table, approved = self.decisions.table, self.chosen.approved
        weights = self.decisions.people.weights
        if weights is not None or len(approved) > MOST_APPROVED:
            chances = None if weights is None else weights[approved] / weights[approved].sum()
            rng = np.random.default_rng(self.seed)
            approved = rng.choice(approved, MOST_APPROVED, weights is not None, chances)
        # Twice, so that a lone approved row is never taken for a copy of the person.
        sample = as_table(table.take(np.resize(approved, max(len(approved), 2))), names=table.names)
        person = _one_row(row, table)
        try:
            return read_features(sample, person, self.chosen.columns).pool
        except ValueError as error:  # in the name that the argument has here
            raise ValueError(str(error).replace("background", "row")) from None


def _key(table: Table, column: int) -> Any:
    return (
        column if isinstance(table.native, np.ndarray) or not table.names else table.names[column]
    )


def _one_row(row: Any, table: Table) -> Any:
    if isinstance(row, int | np.integer):
        require_number("row", row, 0, table.n_rows - 1, whole=True)
        return table.take(np.array([row]))
    if isinstance(row, Mapping | pd.Series):
        return pd.DataFrame([dict(row)])
    rows = [row] if np.ndim(row) == 1 else row
    if (count := as_table(rows, "row").n_rows) != 1:
        raise ValueError(f"row holds {count:,} rows. Pass one person at a time.")
    return rows

"""The result of `audit`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from fairness_shap_ext.auditing import files, summary, tables
from fairness_shap_ext.auditing.findings import Findings

if TYPE_CHECKING:
    from os import PathLike
    from pathlib import Path

    from fairness_shap_ext.auditing.reasons import Reasons
    from fairness_shap_ext.mitigation.mitigator import PerturbationMitigator


@dataclass(frozen=True, eq=False, repr=False)
class Audit(Findings):
    """The findings of an audit. Printing it gives the summary and the main table.

    Attributes
    ----------
    scope
        The rows, the favourable outcome and the decision rule.
    disparities : list
        A table of groups for each sensitive column, then one for their intersections.
    selection_gap, game_gap
        The widest gap in selection rates between groups that are not small, and the widest in
        the game's rates between any groups.
    game_rates : list
        The rates that the game compares.
    drivers, refit, alternatives
        Shapley values; the model refitted without the top driver; the frontier of repairs.
    skipped : dict
        Why any of those three is None.
    notes : list of str
    provenance
        Versions, seed, options and hashes.

    Examples
    --------
    >>> import fairness_shap_ext as fse
    >>> X = pd.DataFrame({"sex": [*"FM"] * 50, "hired": [0, 1, 0, 0, 0, 1, 1, 1, 1, 1] * 10})
    >>> found = fse.audit(None, X, sensitive_features="sex", scores="hired")
    >>> found.to_frame()[["group", "selection_rate", "impact_ratio"]]
      group  selection_rate  impact_ratio
    0     F             0.4           0.5
    1     M             0.8           1.0
    """

    _reasons: Reasons | None = None  # holds the rows, so it is never saved or pickled

    @property
    def largest_gap(self) -> float:
        """The widest gap in decisions between two groups of one stratum; NaN if none has two.

        Small groups count. Those of fewer than `min_count` rows do not.
        """
        return float("nan") if self.game_gap is None else self.game_gap.size.value

    @property
    def repair(self) -> PerturbationMitigator:
        """The chosen alternative, fitted. It takes the columns that the model does."""
        return self._live().chosen.mitigator

    def reasons(self, row: Any, n_reasons: int = 4) -> pd.DataFrame:
        """List what counts most against one person whom the chosen repair declines.

        Parameters
        ----------
        row : int, Series, dict, 1-D array or one-row frame
            A position in the audited X, or anyone's features.
        n_reasons : int
            The most features to list.

        Returns
        -------
        pandas.DataFrame
            Each ``feature``, the person's ``value``, and its ``contribution``: the Shapley value
            of the probability of the favourable outcome, against people the repair approves.
        """
        return self._live().of(row, n_reasons)

    def to_frame(self) -> pd.DataFrame:
        """Return the disparity tables as one pandas frame, with a row for each group."""
        return tables.as_frame(self)

    def save(self, folder: str | PathLike[str]) -> Path:
        """Write report.html, report.json and explanations.csv, and return the page's path.

        All three are written or none. A different audit in `folder` moves to ``earlier/1``,
        ``earlier/2`` and so on. An edited file, or any other of these names, is refused.
        """
        return files.write(folder, Findings(**self._findings()))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Audit:
        """Read a report.json, or the one in a folder. No code in the file is run."""
        return cls(**vars(files.read(path)))

    def __getstate__(self) -> dict[str, Any]:
        return self._findings()

    def __repr__(self) -> str:
        return summary.as_text(self)

    def _findings(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_reasons"}

    def _live(self) -> Reasons:
        if self.alternatives is None:
            why = self.skipped["alternatives"]
            raise ValueError(f"This audit has no corrected model, as none was found. {why}")
        if self._reasons is None:
            raise ValueError(
                "A loaded or copied audit holds neither the model nor any row. Run audit again."
            )
        return self._reasons

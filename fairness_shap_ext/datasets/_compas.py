"""ProPublica's COMPAS data, prepared as in the paper."""

import os

import pandas as pd

from fairness_shap_ext.datasets._dataset import Dataset
from fairness_shap_ext.datasets._files import locate
from fairness_shap_ext.datasets._table import Table

_DESCRIPTION = (
    "COMPAS, defendants screened in Broward County, Florida, in 2013 and 2014. 1 means charged "
    "with a new offence within two years. By Larson, Mattu, Kirchner and Angwin, ProPublica, "
    "2016; see github.com/propublica/compas-analysis for its terms of use."
)
_FILE = "compas-scores-two-years.csv"
_LAYOUT = "UTF-8, fields separated by commas, the column names on the first line"
_COMPARED_RACES = ["African-American", "Caucasian"]
_RACES = [*_COMPARED_RACES, "Asian", "Hispanic", "Native American", "Other"]
_JAIL = ["c_jail_in", "c_jail_out"]
_JUVENILE = ["juv_fel_count", "juv_misd_count", "juv_other_count"]
_DELAY = "days_b_screening_arrest"
_LABEL = "two_year_recid"
_NEEDED = ["age", "sex", "race", "c_charge_degree", "priors_count", *_JAIL, *_JUVENILE]
_DAY = pd.Timedelta(days=1)


def load_compas(
    *, folder: str | os.PathLike[str] | None = None, jail_dates: bool = False
) -> Dataset:
    """Load ProPublica's COMPAS data, prepared as in "Explainability for fair machine learning".

    The 5,278 rows are the African-American and Caucasian defendants who were screened within 30
    days of their arrest.

    Parameters
    ----------
    folder : path, optional
        A folder that holds ``compas-scores-two-years.csv``. Without it, the file is downloaded
        from ProPublica's repository once and cached.
    jail_dates : bool
        Give the paper's `c_jail_in` and `c_jail_out`, in days since 1970, instead of
        `length_of_stay` in days. They leak the label: all 767 people screened after 1 April 2014
        are labelled 1. Use them only to reproduce the paper.

    Returns
    -------
    Dataset
        9 features, or 10 with `jail_dates`, of which `race` is sensitive. A label of 1 means a new
        charge within two years, so 1 is the unfavourable outcome.

    Raises
    ------
    FileNotFoundError
        If the file is not in `folder`, or cannot be downloaded.
    ValueError
        If the file is not laid out as published, or a download has the wrong checksum.

    Examples
    --------
    >>> load_compas().X.shape  # doctest: +SKIP
    (5278, 9)
    """
    table = Table.read(locate(_FILE, folder), _LAYOUT)
    absent = [name for name in [*_NEEDED, _DELAY, _LABEL] if name not in table.cells]
    if absent:
        first_line = ",".join(table.cells.columns)[:40]
        raise table.error(
            f"has no column {', '.join(absent)} in its first line, which starts {first_line!r}"
        )
    # Before filtering, or a line that was cut short would vanish as one with no arrest date.
    table.require(_LABEL, table.integers(_LABEL) <= 1, "0 or 1")
    table = table.rows(table.categories("race", _RACES).isin(_COMPARED_RACES))
    table = table.rows(table.cells[_DELAY].ne(""))
    table = table.rows(table.integers(_DELAY, signed=True).abs() <= 30)

    X = pd.DataFrame(
        {
            "age": table.integers("age"),
            "sex": table.categories("sex", ["Female", "Male"]),
            "race": table.categories("race", _COMPARED_RACES),
            "c_charge_degree": table.categories("c_charge_degree", ["F", "M"]),
            "priors_count": table.integers("priors_count"),
            **_jail_features(table, jail_dates),
            **{name: table.integers(name) for name in _JUVENILE},
        }
    )
    y = table.integers(_LABEL)
    return Dataset(X.reset_index(drop=True), y.reset_index(drop=True), "race", _DESCRIPTION)


def _jail_features(table: Table, jail_dates: bool) -> dict[str, pd.Series]:
    if jail_dates:
        return {name: (table.times(name) - pd.Timestamp("1970-01-01")) / _DAY for name in _JAIL}
    stay = (table.times("c_jail_out") - table.times("c_jail_in")) / _DAY
    # Some releases are recorded a few hours before the booking.
    return {"length_of_stay": stay.clip(lower=0)}

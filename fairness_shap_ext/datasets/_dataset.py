"""What every loader returns."""

from dataclasses import dataclass, field

import pandas as pd


# eq=False: comparing frames field by field has no single truth value.
@dataclass(frozen=True, eq=False)
class Dataset:
    """Features and binary labels, with the name of the usual sensitive feature.

    Attributes
    ----------
    X : pandas.DataFrame
        The features, including the sensitive one, with rows numbered from 0. Text columns are
        categorical, with sorted categories.
    y : pandas.Series
        The label of each row, 0 or 1.
    sensitive : str
        The column of `X` whose groups are usually compared.
    description : str
        What a label of 1 means, and where the data comes from.

    Examples
    --------
    >>> from fairness_shap_ext.datasets import make_lending
    >>> data = make_lending(100)
    >>> list(data.X[data.sensitive].cat.categories)
    ['Female', 'Male']
    """

    X: pd.DataFrame = field(repr=False)
    y: pd.Series = field(repr=False)
    sensitive: str
    description: str

    def coded(self) -> pd.DataFrame:
        """Return a copy of `X` with each category replaced by its integer code.

        Returns
        -------
        pandas.DataFrame
            All numeric. Code ``k`` in a column stands for ``X[column].cat.categories[k]``.

        Examples
        --------
        >>> from fairness_shap_ext.datasets import make_lending
        >>> sorted(make_lending(100).coded()["sex"].unique().tolist())
        [0, 1]
        """
        coded = self.X.copy()
        for name in coded.select_dtypes("category"):
            # pandas keeps codes in int8, which overflows silently in arithmetic.
            coded[name] = coded[name].cat.codes.astype("int64")
        return coded

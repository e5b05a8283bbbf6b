"""Find a published file in the user's folder, or download it into the cache."""

import os
from pathlib import Path
from typing import NamedTuple

import pooch

_CACHE_VARIABLE = "FAIRNESS_SHAP_DATA"
_UCI = "https://archive.ics.uci.edu/ml/machine-learning-databases/adult"
_PROPUBLICA = "https://raw.githubusercontent.com/propublica/compas-analysis/master"


class Source(NamedTuple):
    url: str
    sha256: str


SOURCES = {
    "adult.data": Source(
        f"{_UCI}/adult.data",
        "5b00264637dbfec36bdeaab5676b0b309ff9eb788d63554ca0a249491c86603d",
    ),
    "adult.test": Source(
        f"{_UCI}/adult.test",
        "a2a9044bc167a35b2361efbabec64e89d69ce82d9790d2980119aac5fd7e9c05",
    ),
    "compas-scores-two-years.csv": Source(
        f"{_PROPUBLICA}/compas-scores-two-years.csv",
        "c451db85908b2f7fef1d83203bedf6b71ecda0d5af468d82ae62178f91d0cc7d",
    ),
}


def locate(name: str, folder: str | os.PathLike[str] | None) -> Path:
    """Return the path of the published file `name`. Only a download is checksummed."""
    if folder is None:
        return _download(name)
    if not isinstance(folder, str | os.PathLike):
        raise TypeError(
            f"folder is of type {type(folder).__name__} but must be a path. "
            f"Pass the folder that holds {name}, or leave it out to download the file."
        )
    folder = Path(folder).expanduser()
    if folder.is_file():
        raise ValueError(f"folder is the file {folder}. Pass the folder that holds {name}.")
    if not (folder / name).is_file():
        raise FileNotFoundError(
            f"There is no {name} in {folder}. Save it there from {SOURCES[name].url}, "
            "or leave out folder= to download it."
        )
    return folder / name


def _download(name: str) -> Path:
    url, sha256 = SOURCES[name]
    cache = os.environ.get(_CACHE_VARIABLE) or pooch.os_cache("fairness-shap-ext")
    way_out = f"Get {name} another way and pass folder= with the folder that holds it."
    try:
        return Path(pooch.retrieve(url, f"sha256:{sha256}", fname=name, path=cache))
    except OSError as error:  # The errors of requests are OSErrors too.
        raise FileNotFoundError(
            f"Could not download {url} into {cache} ({error}). {way_out} "
            f"To move the cache, set {_CACHE_VARIABLE}."
        ) from error
    except ValueError as error:
        raise ValueError(
            f"The file served at {url} does not have the published SHA-256, {sha256}, "
            f"and was discarded. {way_out}"
        ) from error

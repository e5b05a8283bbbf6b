"""Explain and repair a lending model, on synthetic data with a planted proxy."""

from itertools import count
from pathlib import Path
from tempfile import TemporaryFile

import matplotlib.pyplot as plt
from matplotlib.figure import Figure
from sklearn.ensemble import HistGradientBoostingClassifier

from fairness_shap_ext.datasets import make_lending
from fairness_shap_ext.explanation.api import explain
from fairness_shap_ext.mitigation.mitigator import PerturbationMitigator


def run_demo(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    TemporaryFile(dir=folder).close()  # fail now, and not after the work
    plt.switch_backend("agg")
    train, repair, test = (make_lending(random_state=seed) for seed in range(3))
    features = [name for name in train.X if name != train.sensitive]
    model = HistGradientBoostingClassifier(max_depth=4, random_state=0)
    model.fit(train.X[features], train.y)
    print("A boosted model approves loans on synthetic data. It never sees an applicant's sex.")
    print("The first run compiles its kernels, which takes some seconds.\n", flush=True)

    e = explain(model, test.X, sensitive_features="sex", output="decision", progress=False)
    print(e)
    print(
        f"\nPicture: {_save(e.plot().get_figure(root=True), folder, 'explanation')}\n", flush=True
    )

    m = PerturbationMitigator(model, bound=0.02).fit(repair.X, repair.y, sensitive_features="sex")
    print("The model stays frozen. A correction that is also blind to sex closes its gap:\n")
    r = m.explain(test.X, test.y, sensitive_features="sex", tolerance=2e-3, progress=False)
    assert r.accuracy is not None
    print(f"{'On new applicants':<32}{'before':>8}{'after':>8}")
    for name, game in (("Gap in approvals, Female - Male", r), ("Accuracy", r.accuracy)):
        print(f"{name:<32}{game.original.total[0]:>8.3f}{game.corrected.total[0]:>8.3f}")
    print(f"\nWhat the repair traded away: {_save(r.plot(), folder, 'repair')}")


def _save(figure: Figure | None, folder: Path, stem: str) -> Path:
    """Write a picture under a name that no file has yet."""
    assert figure is not None
    names = (f"{stem}-{number}.png" if number > 1 else f"{stem}.png" for number in count(1))
    path = next(folder / name for name in names if not (folder / name).exists())
    with path.open("xb") as file:
        figure.savefig(file, dpi=130)
    plt.close(figure)
    return path

import copy
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, softmax

import fairness_shap_ext as fse
from fairness_shap_ext.testing import check_adapter
from tests.adapters import cases
from tests.adapters.cases import ROWS, assert_explains

torch = pytest.importorskip("torch")
nn = torch.nn
X = cases.numbers()[0][:ROWS]


def network(n_scores, *last):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, n_scores), *last)


def called(module, link=lambda scores: scores, dtype=torch.float32):
    return lambda rows: link(module(torch.tensor(rows.to_numpy(), dtype=dtype)).detach().numpy())


class Ending(nn.Module):
    """Its last attribute is a sigmoid, whatever it applies last."""

    def __init__(self, n_scores, finish):
        super().__init__()
        self.body, self.finish, self.unused = network(n_scores), finish, nn.Sigmoid()

    def forward(self, rows):
        return self.finish(self.body(rows))


@pytest.mark.parametrize(
    ("make", "link"),
    [
        (lambda: network(1, nn.Sigmoid()), np.asarray),
        (lambda: network(2, nn.Softmax(1)), np.asarray),
        (lambda: network(3, nn.Softmax(1)).requires_grad_(False), np.asarray),
        (lambda: network(3, nn.LogSoftmax(1)), np.exp),
        (lambda: Ending(1, lambda scores: scores.sigmoid().squeeze()), np.asarray),
        (lambda: Ending(2, lambda scores: scores.softmax(-1)[:, 1]), np.asarray),
        (lambda: nn.Sequential(nn.ReLU(inplace=True), network(1, nn.Sigmoid())), np.asarray),
    ],
)
def test_the_last_step_applied_tells_the_output(make, link):
    module = make()
    with torch.inference_mode():
        assert_explains(module, X, called(module, link), "enumeration")
    check_adapter(module, X)


@pytest.mark.parametrize(
    "make",
    [
        lambda: network(1),
        torch.inference_mode()(lambda: network(1, nn.Sigmoid())),
        lambda: Ending(1, lambda scores: scores / 10 + 0.5),  # logits inside [0, 1]
        lambda: network(2, nn.Sigmoid(), nn.Linear(2, 1)),
        lambda: Ending(2, lambda scores: scores.log_softmax(1)[:, 1]),
    ],
)
def test_any_other_ending_must_be_declared(make):
    with pytest.raises(ValueError, match=r"adapt\(model, returns='logits'\)"):
        fse.explain(make(), X, sensitive_features=cases.groups_of(X))


@pytest.mark.parametrize(
    ("n_scores", "loss", "link"),
    [(1, nn.BCEWithLogitsLoss, expit), (3, nn.CrossEntropyLoss, lambda z: softmax(z, axis=1))],
)
def test_logits_are_declared_or_told_by_a_loss(n_scores, loss, link):
    module, trainable = network(n_scores), Ending(n_scores, lambda scores: scores)
    trainable.loss = loss()
    for model in (fse.adapt(module, returns="logits"), trainable):
        assert_explains(model, X, called(module, link), "enumeration")
        assert_explains(model, X, called(module), "enumeration", output="margin")
        check_adapter(model, X)


@pytest.mark.parametrize(
    ("n_scores", "loss"), [(3, nn.BCEWithLogitsLoss), (1, nn.CrossEntropyLoss)]
)
def test_a_loss_that_does_not_fit_the_output_tells_nothing(n_scores, loss):
    module = Ending(n_scores, lambda scores: scores)
    module.loss = loss()
    with pytest.raises(ValueError, match="Declare it"):
        fse.explain(module, X, sensitive_features=cases.groups_of(X))


def test_a_call_that_ends_leaves_an_overlapping_one_in_eval_mode():
    entered, released = ([threading.Event(), threading.Event()] for _ in range(2))

    def wait(scores):
        entered[len(scores) - 1].set()
        assert released[len(scores) - 1].wait(60)
        return scores * module.training

    module = Ending(1, wait)
    model, calls = fse.adapt(module, returns="logits"), []
    with ThreadPoolExecutor(2) as pool:
        for call in range(2):
            calls.append(pool.submit(model.margin, X[: call + 1]))
            assert entered[call].wait(60)
        for call in range(2):
            released[call].set()
            calls[call].exception()
    assert not any(call.result().any() for call in calls)
    assert all(part.training for part in module.modules())


def test_the_margin_of_a_sigmoid_is_its_logit():
    module = network(1, nn.Sigmoid())
    assert_explains(module, X, called(module[:-1]), "enumeration", output="margin")


@pytest.mark.parametrize("declared", [False, True])
def test_a_module_in_training_mode_is_evaluated_and_left_as_it_was(declared):
    module = network(8, nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 1), nn.Sigmoid())
    module[1].eval()
    before = copy.deepcopy(module)
    model = fse.adapt(module, returns="probabilities") if declared else module
    assert_explains(model, X, called(copy.deepcopy(module).eval()), "enumeration")
    with pytest.raises(RuntimeError, match="shapes"):
        fse.explain(model, X[["a", "b"]], sensitive_features=cases.groups_of(X))
    assert [part.training for part in module.modules()] == [p.training for p in before.modules()]
    torch.testing.assert_close(module.state_dict(), before.state_dict(), rtol=0, atol=0)
    assert all(weight.grad is None for weight in module.parameters())


@pytest.mark.parametrize(
    "convert", [np.asarray, pl.from_pandas, lambda X: torch.tensor(X.to_numpy())]
)
def test_rows_of_any_type(convert):
    module = network(1, nn.Sigmoid())
    assert_explains(module, convert(X), called(module), "enumeration", truth=(X, None))


@pytest.mark.parametrize(("dtype", "atol"), [(torch.float64, 1e-13), (torch.bfloat16, 1e-3)])
def test_the_modules_own_dtype(dtype, atol):
    module = network(1, nn.Sigmoid()).to(dtype)
    outputs = called(lambda rows: module(rows).double(), dtype=dtype)
    assert_explains(module, X, outputs, "enumeration", atol=atol)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_the_modules_own_device():
    module = network(1, nn.Sigmoid())
    assert_explains(copy.deepcopy(module).cuda(), X, called(module), "enumeration", atol=1e-4)


@pytest.fixture(params=["host", "device"])
def mixed_on(request, monkeypatch):
    """The code that mixes rows on an accelerator runs on the CPU too."""
    on_device = request.param == "device"
    monkeypatch.setattr("fairness_shap_adapters.torch._on_accelerator", lambda _: on_device)


@pytest.mark.usefixtures("mixed_on")
@pytest.mark.parametrize(("method", "path"), [("exact", "enumeration"), ("sampling", "sampling")])
def test_a_first_layer_that_works_in_place_changes_no_rows(method, path):
    module = nn.Sequential(nn.LeakyReLU(0.5, inplace=True), network(3))
    outputs = called(module, lambda scores: softmax(scores, axis=1))
    assert_explains(fse.adapt(module, returns="logits"), X, outputs, path, method=method)


def test_hybrids_are_built_on_the_modules_device():
    module = network(1, nn.Sigmoid())
    assert fse.adapt(module).mixer is None
    hybrids = fse.adapt(module.to("meta")).mixer(X)(np.zeros((4, 9), np.intp)).tensor
    assert (hybrids.device.type, hybrids.shape) == ("meta", (9, 4))


@pytest.mark.usefixtures("mixed_on")
def test_an_embedding_gets_whole_numbers():
    torch.manual_seed(0)
    module = nn.Sequential(nn.Embedding(9, 2), nn.Flatten(), nn.Linear(8, 1), nn.Sigmoid())
    codes = (X + 4).astype(int)
    assert_explains(module, codes, called(module, dtype=torch.long), "enumeration")
    with pytest.raises(ValueError, match="not whole"):
        fse.explain(module, X + 4, sensitive_features=cases.groups_of(X))


def test_a_wide_layer_limits_the_batch():
    module = nn.Sequential(nn.Linear(4, 4096), nn.Linear(4096, 1), nn.Sigmoid())
    sizes = []
    module[0].register_forward_hook(lambda _, rows, output: sizes.append(output.nbytes))
    rows = np.random.default_rng(0).normal(size=(2500, 4))
    scores = fse.adapt(module).probability(rows)
    assert 2**22 < max(sizes) <= 2**24
    np.testing.assert_allclose(scores, module(torch.tensor(rows).float()).detach(), atol=1e-5)


def test_modules_that_cannot_be_used_are_refused():
    with pytest.raises(ValueError, match="not fitted"):
        fse.adapt(nn.LazyLinear(1))
    with pytest.raises(TypeError, match="a tuple as its output"):
        fse.adapt(Ending(1, lambda scores: (scores, scores))).probability(X)


@pytest.mark.filterwarnings("ignore:.*says little of new ones")
@pytest.mark.usefixtures("mixed_on")
def test_feature_groups_and_a_repair_get_the_same_values_wherever_rows_are_mixed():
    module, (rows, y) = network(1, nn.Sigmoid()), cases.numbers()[:2]
    groups = np.where(rows["a"] > 0, "p", "q")
    options = {"feature_groups": {"ac": ["a", "c"]}, "method": "sampling", "tolerance": 0.01}
    values = []
    for model in (module, called(module)):
        m = fse.PerturbationMitigator(model, output="probability", bound=1e-3)
        m.fit(rows, y, sensitive_features=groups)
        r = m.explain(rows, sensitive_features=groups, random_state=0, **options)
        values.append([r.original.values, r.corrected.values])
    np.testing.assert_allclose(*values, atol=1e-4)

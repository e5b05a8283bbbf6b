"""A served model, tested against a real HTTP server on loopback."""

import copy
import http.client
import json
import pickle
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone

import fairness_shap_ext as fse

LIMIT = 200
COLUMNS = ["income", "debt", "job", "sex"]
OPTIONS = {"sensitive_features": "sex", "method": "sampling", "tolerance": 5e-3, "progress": False}


def logits(rows):
    income, debt = (np.asarray(rows[name], float) for name in ("income", "debt"))
    return income / 20 - debt * income / 200 + (np.asarray(rows["job"]) == "nurse") - 2


def local(rows):
    return 1 / (1 + np.exp(-logits(rows)))


@pytest.fixture(scope="module")
def people():
    random = np.random.default_rng(0)
    sex = random.choice(["F", "M"], 120)
    X = pd.DataFrame(
        {
            "income": random.integers(20, 60, 120) + 10 * (sex == "M"),
            "debt": random.integers(0, 9, 120).astype(float),
            "job": random.choice(["nurse", "welder", "clerk"], 120),
            "sex": sex,
        }
    )
    return X, (random.random(120) < local(X)).astype(int)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        rows = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        service = self.server.service
        service.n_requests += 1
        fails = len(rows) > LIMIT or service.n_requests in service.failing
        if not fails:
            service.answered += map(tuple, rows)
        body = json.dumps(local(pd.DataFrame(rows, columns=COLUMNS)).tolist()).encode()
        self.send_response(503 if fails else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Service:
    def __init__(self, port):
        self.port, self.n_requests, self.failing, self.answered = port, 0, (), []

    def ask(self, rows):
        with closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request("POST", "/", json.dumps(rows.to_numpy().tolist()))
            reply = connection.getresponse()
            body = reply.read()
        if reply.status != 200:
            raise ConnectionError(reply.status)
        return json.loads(body)

    def model(self, **options):
        return fse.RemoteModel(self.ask, batch_size=LIMIT, **options)

    def saw_no_row_twice(self):
        return 0 < len(self.answered) == len(set(self.answered))


@pytest.fixture
def service():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.service = Service(server.server_port)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server.service
        server.shutdown()


def counter():
    """A model that gives each row it is sent a new number."""
    numbers = iter(range(10**6))
    return fse.RemoteModel(lambda rows: [next(numbers) for _ in range(len(rows))])


def test_an_explanation_equals_the_local_one_and_sends_each_row_once(service, people):
    model = service.model()
    served, direct = (fse.explain(m, people[0], **OPTIONS) for m in (model, local))
    np.testing.assert_allclose(served.values, direct.values, atol=1e-12)
    assert service.saw_no_row_twice()
    assert model.n_sent == len(service.answered) < direct.n_evals
    assert model.n_calls == service.n_requests
    fse.explain(model, people[0], **OPTIONS)
    assert service.saw_no_row_twice()


def test_compare_and_shap_take_it(service, people):
    import shap

    X, y = people
    model = service.model()
    comparison = fse.compare(model, local, X, y, **OPTIONS)
    assert np.abs(comparison.original.values).max() > 0.01
    np.testing.assert_allclose(comparison.perturbation.values, 0, atol=1e-12)
    served, direct = (
        shap.Explainer(m, X, game="demographic_parity")(X, **OPTIONS) for m in (model, local)
    )
    np.testing.assert_allclose(served.values, direct.values, atol=1e-12)
    assert service.saw_no_row_twice()


def test_the_mitigator_and_its_clones_share_one_budget(service, people):
    X, y = people
    model = service.model(budget=10_000)
    served = clone(fse.PerturbationMitigator(model, bound=0.05))
    served.fit(X, y, sensitive_features="sex")
    direct = fse.PerturbationMitigator(local, bound=0.05).fit(X, y, sensitive_features="sex")
    np.testing.assert_array_equal(served.predict(X), direct.predict(X))
    assert served.estimator is model is copy.copy(model)
    assert service.saw_no_row_twice()


@pytest.mark.parametrize(
    ("function", "declared"),
    [
        (logits, {"returns": "logits"}),
        (
            lambda rows: pd.Series(np.where(logits(rows) > 0, "yes", "no")),
            {"returns": "labels", "classes": ["no", "yes"]},
        ),
        (lambda rows: np.column_stack([1 - local(rows), local(rows)]).astype("f4"), {}),
    ],
)
def test_adapt_declares_other_outputs(people, function, declared):
    served, direct = (
        fse.explain(fse.adapt(model, **declared), people[0], **OPTIONS)
        for model in (fse.RemoteModel(function, batch_size=7), function)
    )
    np.testing.assert_allclose(served.values, direct.values, atol=1e-12)


def test_a_server_error_loses_no_answer(service, people):
    model, service.failing = service.model(), (3, 6)
    for _ in service.failing:
        with pytest.raises(ConnectionError, match=r"has kept [\d,]+ answers"):
            fse.explain(model, people[0], **OPTIONS)
    resumed = fse.explain(model, people[0], **OPTIONS)
    np.testing.assert_allclose(resumed.values, fse.explain(local, people[0], **OPTIONS).values)
    assert service.saw_no_row_twice()


def test_ctrl_c_loses_no_answer(service, people):
    def interrupted(rows):
        if model.n_calls == 4:
            raise KeyboardInterrupt
        return service.ask(rows)

    model = fse.RemoteModel(interrupted, batch_size=10)
    with pytest.raises(KeyboardInterrupt):
        model(people[0])
    assert len(service.answered) == 30
    np.testing.assert_allclose(model(people[0]), local(people[0]))
    assert service.saw_no_row_twice()


def test_a_new_process_resumes_from_the_file_of_one_that_died(service, people, tmp_path):
    X, path = people[0], tmp_path / "answers.db"
    X.to_pickle(tmp_path / "X.pkl")
    script = f"""
import http.client, json, os, pandas as pd, fairness_shap_ext as fse
def ask(rows):
    if model.n_calls == 3:
        os._exit(9)
    connection = http.client.HTTPConnection("127.0.0.1", {service.port})
    connection.request("POST", "/", json.dumps(rows.to_numpy().tolist()))
    return json.load(connection.getresponse())
model = fse.RemoteModel(ask, batch_size=25, cache="answers.db", version="risk-3")
model(pd.read_pickle("X.pkl"))
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 9
    model = service.model(cache=path, version="risk-3")
    np.testing.assert_allclose(model(X), local(X))
    assert model.n_sent == len(X.drop_duplicates()) - 50
    assert service.saw_no_row_twice()
    assert not any(text in path.read_bytes() for text in (b"nurse", b"income", b"risk-3"))
    assert sys.platform == "win32" or path.stat().st_mode & 0o077 == 0


def test_another_version_does_not_use_the_stored_answers(tmp_path):
    def ask(answer, version):
        model = fse.RemoteModel(lambda rows: answer, cache=tmp_path / "a.db", version=version)
        return model([[1]]).tolist()

    assert [ask([0.1], "1"), ask([[0.2, 0.8]], "2"), ask([0.9], "1")] == [
        [0.1],
        [[0.2, 0.8]],
        [0.1],
    ]


def test_other_files_are_left_alone(tmp_path):
    (tmp_path / "notes.csv").write_text("a,b\n1,2\n" * 100)
    with closing(sqlite3.connect(tmp_path / "loans.db")) as database:
        database.execute("CREATE TABLE loans (amount)")
    for path in list(tmp_path.iterdir()):
        before = path.read_bytes()
        with pytest.raises(FileExistsError, match="not a RemoteModel cache"):
            fse.RemoteModel(local, cache=path, version="1")
        assert path.read_bytes() == before


def test_a_call_past_the_budget_sends_nothing_until_it_is_raised(service, people):
    X = people[0].drop_duplicates()
    model = service.model(budget=50)
    model(X[:40])
    with pytest.raises(fse.RemoteModel.BudgetError, match=r"11 new rows, but only 10 are left"):
        model(X[:51])
    assert len(service.answered) == 40
    model(X[:50])
    assert model.remaining == 0
    model.budget = 51
    np.testing.assert_allclose(model(X[:51]), local(X[:51]))


def test_explain_keeps_to_the_budget_and_goes_on_when_it_is_raised(service, people):
    model = service.model(budget=150)
    with pytest.raises(fse.RemoteModel.BudgetError, match=r"\.budget"):
        fse.explain(model, people[0], **OPTIONS)
    assert len(service.answered) <= 150
    model.budget = None
    assert fse.explain(model, people[0], **OPTIONS).converged
    assert service.saw_no_row_twice()


def test_explain_stops_at_the_budget_and_goes_further_each_time_it_is_raised(service, people):
    model, options = service.model(), OPTIONS | {"tolerance": 1e-5}
    n_evals = []
    for model.budget in (1_000, 1_500):
        with pytest.warns(UserWarning, match="stopped at the RemoteModel's budget"):
            e = fse.explain(model, people[0], **options)
        assert not e.converged
        assert len(service.answered) <= model.budget < e.n_evals
        n_evals.append(e.n_evals)
    assert n_evals[0] < n_evals[1]
    assert service.saw_no_row_twice()


def test_failed_batches_count_against_the_budget(service, people):
    model, service.failing = service.model(budget=15), (1,)
    with pytest.raises(ConnectionError):
        model(people[0][:10])
    with pytest.raises(fse.RemoteModel.BudgetError):
        model(people[0][:10])


def test_threads_share_the_answers(service, people):
    model = service.model()
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(model, [people[0]] * 4))
    np.testing.assert_allclose(answers, [local(people[0])] * 4)
    assert service.saw_no_row_twice()


def test_a_pickle_keeps_the_answers(people):
    model = fse.RemoteModel(local)
    model(people[0])
    restored = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(restored(people[0]), local(people[0]))
    assert restored.n_sent == model.n_sent


def test_rows_that_a_function_could_tell_apart_never_share_an_answer():
    def frame(value, dtype=None, name="a"):
        return pd.DataFrame({name: pd.Series([value], dtype=dtype)})

    def nanoseconds(count):
        return pl.DataFrame({"a": np.array([count], "datetime64[ns]")})

    def coded(code, dictionary):
        return pa.table({"a": pa.DictionaryArray.from_arrays([code], dictionary)})

    long = np.zeros(2_000)
    lookalikes = [
        *(np.array([[0]], dtype) for dtype in ("i8", "u8", "f8", "f4", "?", "O", "M8[s]", "M8[D]")),
        np.array([[-0.0]]),
        np.zeros((1, 2), "f4"),
        *(np.array([pair], object) for pair in (["ab", "c"], ["a", "bc"])),
        *(frame(v, object) for v in (1, 1.0, True, "1", b"1", Decimal(1), None, np.nan, "None")),
        *(frame(v, object) for v in (long, np.where(np.arange(2_000) == 999, 1.0, long))),
        *(frame(v, "str") for v in ("a", "a\0b", "a\0c", "", None)),
        *(frame(1, dtype) for dtype in ("int64", "int32", "Int64", "float64")),
        frame(1, name="b"),
        frame(2**53),
        frame(2**53 + 1),
        *(frame("x", pd.CategoricalDtype([*order])) for order in ("xy", "yx", "xz")),
        frame("x", pd.CategoricalDtype([*"xy"], ordered=True)),
        *(frame(pd.Timestamp(0, tz=zone)) for zone in (None, "UTC", "Asia/Tokyo")),
        *(pl.DataFrame({"a": pl.Series([v], dtype=pl.Float64)}) for v in (0.0, None, np.nan)),
        *(pl.DataFrame({"a": pl.Series(["x"], dtype=pl.Enum([*order]))}) for order in ("xy", "yx")),
        *(nanoseconds(1), nanoseconds(2), coded(0, [*"xy"]), coded(1, [*"yx"])),
        pa.table({"a": [0.0]}),
    ]
    model = counter()
    for _ in range(2):
        assert [model(rows)[0] for rows in lookalikes] == list(range(len(lookalikes)))


ROWS = st.tuples(
    st.sampled_from([0, 1, 2**53, 2**53 + 1, None]), st.sampled_from(["", "a", "b", None])
)
BUILDERS = {
    "pandas": lambda n, t: pd.DataFrame({"n": pd.array(n, "Int64"), "t": pd.array(t, "str")}),
    "polars": lambda n, t: pl.DataFrame({"n": n, "t": t}, {"n": pl.Int64, "t": pl.String}),
    "arrow": lambda n, t: pa.table({"n": pa.array(n, pa.int64()), "t": pa.array(t, pa.string())}),
    "numpy": lambda n, t: np.array([n, t], object).T,
}


@pytest.mark.parametrize("library", BUILDERS)
@settings(derandomize=True, deadline=None, max_examples=25)
@given(calls=st.lists(st.lists(ROWS, min_size=1, max_size=8), min_size=1, max_size=4))
def test_equal_rows_and_only_those_share_an_answer_in_any_company(library, calls):
    model, pairs = counter(), set()
    for rows in calls:
        built = BUILDERS[library](*map(list, zip(*rows, strict=True)))
        pairs |= set(zip(rows, model(built).tolist(), strict=True))
    distinct = {row for rows in calls for row in rows}
    assert len(pairs) == len(distinct) == len({answer for _, answer in pairs}) == model.n_sent


def test_neither_the_function_nor_the_caller_can_alter_what_is_kept():
    def careless(rows):
        rows /= 10
        return rows[:, 0]

    model, X = fse.RemoteModel(careless), np.array([[1.0], [2.0]])
    model(X)[:] = 0
    assert (model(X).tolist(), X.tolist(), model.n_sent) == ([0.1, 0.2], [[1], [2]], 2)


def test_whole_numbers_in_one_reply_do_not_round_the_next():
    replies = iter([[0], [0.25]])
    model = fse.RemoteModel(lambda rows: next(replies), batch_size=1)
    assert model([[1], [2]]).tolist() == [0, 0.25]


@pytest.mark.parametrize(
    "garbled", [[0.1], [0.1, None], [0.1, np.nan], {"error": 1}, ["busy"] * 2, [[0.1, 0.9]] * 2]
)
def test_a_garbled_reply_is_refused_and_not_kept(garbled):
    replies = iter([[0.1, 0.2], garbled, [0.3, 0.4]])
    model, X = fse.RemoteModel(lambda rows: next(replies), batch_size=2), [[1], [2], [3], [4]]
    with pytest.raises(ValueError, match="The function returned"):
        model(X)
    assert model(X).tolist() == [0.1, 0.2, 0.3, 0.4]


def test_verify_finds_a_random_a_batch_scaled_and_a_changed_service(people, tmp_path):
    X, random = people[0], np.random.default_rng(0)
    stored = {"cache": tmp_path / "a.db", "version": "1"}
    honest = fse.RemoteModel(local, batch_size=10, **stored)
    honest.verify(X)
    assert honest.n_sent <= 96
    for model in (
        fse.RemoteModel(lambda rows: random.random(len(rows))),
        fse.RemoteModel(lambda rows: local(rows) / local(rows).sum()),
        fse.RemoteModel(lambda rows: 0.9 * local(rows), **stored),
    ):
        with pytest.raises(ValueError, match="different answers to the same rows"):
            model.verify(X)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"function": "a URL"}, TypeError, "function is a str"),
        ({"batch_size": 0}, ValueError, "batch_size=0"),
        ({"budget": -1}, ValueError, "budget=-1"),
        ({"budget": "many"}, TypeError, "budget='many'"),
        ({"cache": "answers.db"}, ValueError, "cache needs a version"),
        ({"version": 3}, TypeError, "version is a int"),
    ],
)
def test_bad_options_are_refused(options, error, message):
    with pytest.raises(error, match=message):
        fse.RemoteModel(**{"function": local} | options)

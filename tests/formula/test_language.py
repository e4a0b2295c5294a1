"""The formula language: what it reads, what it computes, and what it refuses."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lagmark as lm
from lagmark.cohort import duration
from lagmark.formula.evaluate import evaluate
from lagmark.formula.hazard import Vocabulary, hazard_formula, term_name
from lagmark.formula.parser import parse
from lagmark.formula.scopes import Scope
from lagmark.formula.syntax import Call, Column, Literal, render

ASSAYS = {"bili", "IL-6"}
VOCABULARY = Vocabulary({"age", "sex", "trt", *ASSAYS}, ASSAYS.__contains__, lambda text: duration(text, "years"))
TABLE = pd.DataFrame({"x": [1.0, 2.0, 4.0, 8.0], "g": ["b", "a", None, "c"], "n": [2, 10, 2, 1]})


def read(text):
    return hazard_formula(text, VOCABULARY)


def columns(text, table=TABLE, learnt=None):
    scope = Scope(len(table), table.__getitem__, lambda row: f"row {row + 1}")
    return evaluate(parse(text), scope, {} if learnt is None else learnt)


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("age * sex + trt", ["age", "sex", "age:sex", "trt"]),
        ("(age + sex):trt + trt:age", ["age:trt", "sex:trt"]),
        ("`IL-6` + age - 1", ["IL-6", "age"]),
        ('value( log(bili) ,lag = "6mo" )', ["value(log(bili), lag='6mo')"]),
        ("I(age ** 2) + strata(sex, trt) + offset(age)", ["I(age^2)"]),
        ("age +\n  sex", ["age", "sex"]),
    ],
)
def test_terms_in_the_order_written(text, terms):
    formula = read(text)
    assert [term_name(term) for term in formula.terms] == terms
    assert read(formula.text) == formula


def test_links_take_their_options_by_name_or_position():
    lagged, windowed, bare = read("value(bili, '6mo', 'zero') + area(bili, window=2, lag=1) + log(bili)").links
    assert (lagged.lag, lagged.early, windowed.window, windowed.lag) == (0.5, "zero", 2, 1)
    assert bare.kind == "value" and bare.bare


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("vale(bili)", "Did you mean 'value'"),
        ("value(bili, lags=1)", "Did you mean 'lag'"),
        ("value(bili, early='cary')", "Did you mean 'carry'"),
        ("value(billi)", "Did you mean 'bili'"),
        ("IL-6 + age", "backticks"),
        ("age + IL-6", "backticks"),
        ("log(IL-6)", "backticks"),
        ("value(bili, lag=-1)", "future"),
        ("value(age)", "needs an assay column"),
        ("log(value(bili))", "inside another function"),
        ("weighted(bili)", "needs window="),
        ("log(time)", "same for everyone"),
        ("value(bili * time)", "interaction"),
        ("age +", "its end"),
        ("", "its end"),
        ("y ~ age", "Surv"),
        ("__import__('os')", "not a formula function"),
        ("np.log(age)", "not a formula function"),
        ("age; 1", "cannot be read"),
        ("(" * 100 + "age" + ")" * 100, "nested"),
        ("age + " * 40_000 + "age", "limit"),
        (":".join(["(age + sex + trt)"] * 12), "more than 5,000 terms"),
    ],
    ids=lambda value: value[:30],
)
def test_refusals_name_the_mend(text, message):
    with pytest.raises(lm.LagmarkError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("log2(x)", [0, 1, 2, 3]),
        ("-x^2 + 1", [0, -3, -15, -63]),
        ("2^-1 * x", [0.5, 1, 2, 4]),
        ("8 / x / 2", [4, 2, 1, 0.5]),
        ("pmin(x, 3) - n - 1", [-2, -9, 0, 1]),
        ("x >= 4", [0, 0, 1, 1]),
        ("g == 'a'", [0, 1, np.nan, 0]),
        ("center(x)", [-2.75, -1.75, 0.25, 4.25]),
    ],
)
def test_arithmetic(text, expected):
    np.testing.assert_allclose(columns(text).values[0], expected)


def test_categories():
    assert columns("g").names == ("g[b]", "g[c]")
    assert columns("C(n)").names == ("C(n)[2]", "C(n)[10]")
    np.testing.assert_array_equal(columns("C(g, ref='c')").values, [[0, 1, np.nan, 0], [1, 0, np.nan, 0]])
    np.testing.assert_array_equal(columns("cut(x, [2, 4])").values, [[0, 0, 1, 0], [0, 0, 0, 1]])


def test_constants_and_levels_are_learnt_once():
    learnt = {}
    first = {text: columns(text, learnt=learnt).values for text in ("scale(x)", "ns(x, 2)", "bs(x, df=3)", "g")}
    for text, values in first.items():
        np.testing.assert_allclose(columns(text, TABLE[1:2], learnt).values, values[:, 1:2])
    with pytest.raises(lm.LagmarkError, match="never saw: d"):
        columns("g", TABLE.assign(g="d"), learnt)


def test_a_natural_spline_spans_the_restricted_cubic_basis():
    x, knots = np.linspace(-2, 12, 60), [0.0, 3.0, 10.0]
    basis = columns("ns(x, knots=[3], bounds=[0, 10])", pd.DataFrame({"x": x})).values
    cubes = [np.maximum(x - knot, 0) ** 3 for knot in knots]
    restricted = np.array([x, (cubes[0] - cubes[2]) / 10 - (cubes[1] - cubes[2]) / 7]).T
    np.testing.assert_allclose(basis.T @ np.linalg.lstsq(basis.T, restricted)[0], restricted, atol=1e-9)


LEAVES = st.text(min_size=1, max_size=6).map(Column) | st.floats(-1e6, 1e6).map(Literal)
TREES = st.recursive(
    LEAVES,
    lambda trees: st.builds(
        Call, st.sampled_from(["+", "-", "*", "/", "^", ":", "<", "pmin"]), st.tuples(trees, trees)
    ),
    max_leaves=6,
)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(TREES)
def test_any_tree_renders_to_text_that_parses_back(tree):
    assert parse(render(tree)) == tree


@pytest.mark.parametrize("name", ["True", "FALSE", "None", "time", "5'-NT", "a`b", "=SUM(A1)", "10000-28"])
def test_any_name_can_be_a_feature(name):
    vocabulary = Vocabulary({name}, lambda _: True, float)
    formula = hazard_formula("value(feature) + pmin(3, feature)", vocabulary).with_features([name])
    assert hazard_formula(formula.text, vocabulary) == formula


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*"()+-*:,=~|[]1'`", "age", "bili", "value(", "cut(", "strata(", "time"]), max_size=8))
def test_any_text_is_read_or_refused(pieces):
    try:
        formula = read(" ".join(pieces))
    except lm.LagmarkError:
        return
    assert read(formula.text) == formula

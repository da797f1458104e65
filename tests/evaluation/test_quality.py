import numpy as np
import pytest
from sklearn import metrics

import genlearn as gl
from genlearn.model.queries.rows import Rows
from tests.support import assess, mixed_table

LOSS = {
    "ash": {"ash": 0, "birch": 2, "cedar": 9, "refer": 0.5},
    "birch": {"ash": 4, "birch": 0, "cedar": 1, "refer": 0.5},
    "cedar": {"ash": 1, "birch": 3, "cedar": 0, "refer": 0.5},
}
X, y = mixed_table(holes=0.3)


@pytest.fixture(scope="module")
def model():
    return gl.NaiveBayes(loss=LOSS).fit(X, y)


def test_figures_are_those_of_scikit_learn(model):
    weights = np.random.default_rng(0).random(len(y))
    quality = assess(Rows(model._fitted, X), y, weights).checked()
    predicted, decided = model.predict(X), model.decide(X)
    assert "refer" in decided
    assert quality.accuracy == pytest.approx(
        metrics.accuracy_score(y, predicted, sample_weight=weights)
    )
    assert quality.log_loss == pytest.approx(
        metrics.log_loss(y, model.predict_proba(X), sample_weight=weights)
    )
    np.testing.assert_allclose(
        quality.confusion, metrics.confusion_matrix(y, predicted, sample_weight=weights)
    )
    costs = [LOSS[true][action] for true, action in zip(y, decided, strict=True)]
    assert quality.expected_cost == pytest.approx(np.average(costs, weights=weights))


def test_batches_add_up_to_the_whole_though_one_lacks_classes(model):
    whole, ash = assess(Rows(model._fitted, X), y), y == "ash"
    added = assess(Rows(model._fitted, X[ash]), y[ash]) + assess(
        Rows(model._fitted, X[~ash]), y[~ash]
    )
    np.testing.assert_array_equal(added.decisions, whole.decisions)
    np.testing.assert_array_equal(added.confusion, whole.confusion)
    assert added.log_loss == pytest.approx(whole.log_loss)


def test_a_sure_mistake_has_its_exact_log_loss():
    # Unit variances and means of 0 and 100: at 0 the log-odds are 100**2 / 2.
    model = gl.NaiveBayes().fit([[-1.0], [1.0], [99.0], [101.0]], [0, 0, 1, 1])
    assert assess(Rows(model._fitted, [[0.0]]), [1]).log_loss == pytest.approx(5000)


def test_empty_and_unknown_labels_are_told_apart(model):
    labels = y.astype(object)
    labels[:3], labels[3:5] = None, "elm"
    with pytest.warns(UserWarning) as notes:
        quality = assess(Rows(model._fitted, X), labels).checked()
    assert "3 row(s) have no label" in str(notes[0].message)
    assert "2 row(s)" in str(notes[1].message) and "'elm'" in str(notes[1].message)
    assert quality.accuracy == pytest.approx((model.predict(X) == y)[5:].sum() / 297)
    assert quality.log_loss == pytest.approx(metrics.log_loss(y[5:], model.predict_proba(X)[5:]))


def test_no_known_label_is_an_error(model):
    with pytest.raises(ValueError, match=r"'ash'.*The labels are 'ASH'"):
        assess(Rows(model._fitted, X), np.char.upper(y)).checked()

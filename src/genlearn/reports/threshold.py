"""The page of a `ThresholdClassifier`, which has a rule and no density."""

from typing import Any

from genlearn.core.display import number
from genlearn.core.loss import Loss
from genlearn.models.model import Model
from genlearn.models.threshold import ThresholdRule
from genlearn.queries.description import threshold_sentences
from genlearn.reports.parts import Caution, Content, Page, Points, Score, Scores, Section, amount
from genlearn.reports.quality import NOT_KNOWN_TO_BE_NEW, by_action


def _rule(model: Model, bound: float) -> Section:
    rule, classes, points = model.part(ThresholdRule), model.classes, threshold_sentences(model)
    scores = [
        Score("Threshold", number(rule.threshold)),
        Score("Training risk", number(rule.risk, digits=3), "mean loss; not held out"),
        Score("Excess risk", f"≤ {bound:.3g}", "over the best threshold, with probability 95%"),
    ]
    loss = by_action("Loss", Loss(classes, classes, rule.costs), rule.costs)
    return Section("The rule", [Scores(scores), Points(points), loss])


def threshold_page(estimator: Any, X: Any, y: Any, weights: Any, folds: int | None) -> Page:
    model, rule = estimator._fitted, estimator._rule
    if folds:
        raise ValueError("A ThresholdClassifier's report scores rows as they are. Leave folds out.")
    parts: list[Content] = [Caution("Left out: the accuracy, which needs rows with labels.")]
    if X is not None:
        accuracy = estimator.score(X, model.target.name if y is None else y, weights)
        parts = [
            f"The rule was scored on the rows given, without cross-validation. "
            f"{NOT_KNOWN_TO_BE_NEW}",
            Scores([Score("Accuracy", f"{accuracy:.1%}")]),
        ]
    lead = (
        f"The cut of least loss over {amount(rule.weight)} rows. It has no probabilities, so there "
        "are no densities, reliability diagram or referrals to show."
    )
    sections = [_rule(model, estimator.excess_risk_bound()), Section("Quality", parts)]
    return Page(f"ThresholdClassifier of {model.target.name}", lead, sections)

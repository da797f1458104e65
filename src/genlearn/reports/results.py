"""The pages of fits, rankings, studies and comparisons, from their own tables and figures."""

import dataclasses
from typing import Any

from genlearn.core.display import Display, Displayed
from genlearn.fits.no_failures import NoFailureFit
from genlearn.fits.ranking import Ranking
from genlearn.fits.result import Fit
from genlearn.fits.survival_curve import SurvivalCurve
from genlearn.reports.parts import Caution, Content, Gallery, Page, Picture, Section
from genlearn.studies.results import Comparison, RuleStudy, Study

_MOST_STUDIED = 6
_CAPTIONS = {
    "density": "The fitted density or mass over the data.",
    "cdf": "The fitted and the observed share of values at or below each point.",
    "qq": "Where the family suits the data, the points lie along the line.",
    "probability": "On this paper the fit is straight, and suitable data stay near its band.",
    "tail": "On these logarithmic axes, a tail that falls as a power is straight.",
    "quantiles": "Where there are other covariates, the points are moved to their typical values.",
    "residuals": "Under a suitable fit they show no pattern, and 95% lie between the dashed lines.",
    "survival": "The share that outlives each age. The shade is what the data allow.",
    "profile": "The 95% limits are where a curve meets the dashed line.",
    "shares": "The commonest levels.",
    "histogram": "How the estimates fall at the largest size.",
    "bias": "Bands are two Monte Carlo errors to either side.",
    "variance": "The dashed line is what theory expects in large samples.",
    "miss_rate": "How often an estimate is far from the truth.",
    "coverage": "How often an interval holds the truth.",
    "error": "The share of test rows that get the wrong class. Bands are two standard errors.",
    "log_loss": "The mean of -log p(true class). Lower is better.",
    "cost": "The mean loss of the decisions. Lower is better.",
}


def _plots(result: Any, **options: Any) -> Gallery:
    pictures = []
    for name in result.panels:
        figure = result.plot(panel=name, **options)
        if len(figure.axes) == 1 and name != "shares":
            # Three of these fit across a page, and one across a telephone.
            figure.set_size_inches(4.0, 3.1)
        pictures.append(Picture.of(figure, f"{name} plot", _CAPTIONS.get(name, "")))
    return Gallery(pictures)


def _untitled(table: Display) -> Display:
    return dataclasses.replace(table, title="")


def _estimates(fit: Fit) -> list[Content]:
    if not fit.converged:
        return [Caution("The fit did not converge, so this is no maximum."), fit.display()]
    how = "come from the profile likelihood" if fit._printed_method == "profile" else "are Wald's"
    if isinstance(fit, NoFailureFit):
        return ["The limits are exact.", _untitled(fit.display())]
    return [
        f"Standard errors come from the observed information, and the limits {how}.",
        _untitled(fit.display()),
    ]


def _fit_page(fit: Fit) -> Page:
    sections = [Section("Estimates", _estimates(fit)), Section("Against the data", [_plots(fit)])]
    return Page(fit.display().title, "A distribution fitted by maximum likelihood.", sections)


def _ranking_page(ranking: Ranking) -> Page:
    table = ranking.display()
    sections = [
        Section("Ranking", [_untitled(table)]),
        Section("The leading fits against the data", [_plots(ranking)]),
        Section(f"The best fit: {ranking[0].family}", _estimates(ranking[0])),
    ]
    lead = (
        "Each family is fitted by maximum likelihood. An Akaike weight is a family's share of the "
        "evidence among these, and does not say that any of them fits well."
    )
    return Page(table.title, lead, sections)


def _study_page(study: Study) -> Page:
    table, names = study.display(), study.table["parameter"].unique(maintain_order=True)
    sections = [
        Section(f"Estimates of {name}", [_plots(study, parameter=name)])
        for name in names[:_MOST_STUDIED]
    ]
    parts: list[Content] = [_untitled(table)]
    if len(names) > _MOST_STUDIED:
        parts.append(f"Only {_MOST_STUDIED} parameters are plotted; plot(parameter=...) has all.")
    lead = (
        "A Monte Carlo study: samples are drawn from a known distribution, and each estimate is "
        "set beside the truth."
    )
    return Page(table.title, lead, [Section("Results", parts), *sections])


def _comparison_page(comparison: Comparison) -> Page:
    table = comparison.display()
    sections = [Section("Curves", [_plots(comparison)]), Section("Results", [_untitled(table)])]
    lead = "Each model learns from more and more rows, and is scored on rows that were held out."
    return Page(table.title, lead, sections)


def _rule_study_page(study: RuleStudy) -> Page:
    table = study.display()
    sections = [Section("Curves", [_plots(study)]), Section("Results", [_untitled(table)])]
    lead = "Rules are learnt from samples of known classes, and set beside the best rule there is."
    return Page(table.title, lead, sections)


def result_page(result: Displayed) -> Page:
    match result:
        case Fit():
            return _fit_page(result)
        case Ranking():
            return _ranking_page(result)
        case Study():
            return _study_page(result)
        case RuleStudy():
            return _rule_study_page(result)
        case Comparison():
            return _comparison_page(result)
    table = result.display()
    parts: list[Content] = [_plots(result)] if isinstance(result, SurvivalCurve) else []
    return Page(table.title, "", [Section("Result", [*parts, _untitled(table)])])

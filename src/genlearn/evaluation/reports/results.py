"""The pages of fits, rankings, studies, comparisons and audits, from their tables and figures."""

import dataclasses
from typing import Any

from genlearn.core.messages import Display, Displayed, formatted
from genlearn.evaluation.audit.auditing import Audit, column_table
from genlearn.evaluation.audit.risks import risk_table
from genlearn.evaluation.reports.histories import history_sections
from genlearn.evaluation.reports.parts import (
    Caution,
    Content,
    Gallery,
    Page,
    Picture,
    Points,
    Score,
    Scores,
    Section,
)
from genlearn.evaluation.studies.results import Comparison, RuleStudy, Study
from genlearn.fits.nonparametric import SurvivalCurve
from genlearn.fits.ranking import Ranking
from genlearn.fits.result import Fit
from genlearn.fits.univariate import NoFailureFit

_MOST_PANELS, _MOST_LINES, _MOST_PAIRS = 24, 500, 10
_AUDIT_CAPTIONS = {
    "importance": "This means little unless the trees do tell the tables apart.",
    "pairs": "Where the other table keeps how columns go together, the points lie on the line.",
    "nearness": "A dashed line far to the left of the solid one means near copies.",
}


_RISKS = {
    "values": "Values: the share of the other table's values, rows or histories that are one real "
    "person's alone, against that share among new real people.",
    "combinations": "Combinations: the share of real people whose rare values recur together, "
    "against that share of held-out people.",
    "membership": "Membership: the share of real people whom the other rows lie unusually near, "
    "against that share of held-out people.",
    "inference": "Inference: the share of real people for whom the nearest other row gives a "
    "column away, against that share of held-out people.",
}


def _privacy(audit: Audit) -> Section:
    verdict: Content = audit.verdict if audit.safe else Caution(audit.verdict)
    how = (
        "Each line is the strongest of several tests. A risk fails if real people are over twice "
        "as exposed as chance explains. No audit can prove that a table is private."
    )
    meanings = Points([*(_RISKS[risk] for risk in audit.risks["risk"]), how])
    reasons = map(Caution, audit.reasons)
    return Section("Privacy", [verdict, *reasons, risk_table(audit.risks), meanings])


def _findings(audit: Audit) -> Section:
    against = "held-out" if audit.rows["holdout"] else "real"
    closer = formatted(audit.closer, ".3f")
    scores = [
        Score("Detected", f"{audit.detected:.3f}", f"AUC against {against} rows; 0.5 is ideal"),
        Score("Closer", closer, "to real than to held-out rows; 0.5 is ideal"),
        Score("Copies", f"{audit.copies:.1%}", f"{audit.chance_copies:.1%} by chance"),
    ]
    pictures = []
    for name in audit.panels:
        (figure := audit.plot(panel=name)).set_size_inches(4.0, 3.1)
        pictures.append(Picture.of(figure, f"{name} plot", _AUDIT_CAPTIONS[name]))
    found: list[Content] = [*map(Caution, audit.warnings)] or ["Nothing calls for a warning."]
    remarks = [Points(audit.remarks)] if audit.remarks else []
    return Section("Findings", [Scores(scores), *found, Gallery(pictures), *remarks])


def _columns(audit: Audit) -> Section:
    def picture(name: str) -> Picture:
        return Picture.of(audit.plot(column=name), f"{name} in both tables")

    pictures = Gallery.of(picture, audit.columns["column"][:_MOST_PANELS].to_list())
    text = (
        "Those that the trees use most come first. The distance is the largest gap between two "
        "shares of rows, from 0 to 1. Each table has its median and quartiles, or commonest level."
    )
    return Section("Columns", [text, column_table(audit.columns, _MOST_LINES), pictures])


def _links(audit: Audit) -> Section:
    header = ["link", "other rows", "held-out rows"][: 3 if audit.rows["holdout"] else 2]
    found = audit.links.sort("broken", descending=True, maintain_order=True).iter_rows()
    lines = [
        [link, *(f"{share:.1%}" for share in shares)][: len(header)] for link, *shares in found
    ]
    text = "The real table keeps these rules. The shares are of the rows that break them."
    return Section("Links", [text, Display("", header, lines)])


def audit_page(audit: Audit) -> Page:
    sections = [_privacy(audit), _findings(audit), *history_sections(audit)]
    if len(audit.links):
        sections.append(_links(audit))
    sections.append(_columns(audit))
    if len(audit.pairs):
        lines = [
            [*row[:3], *(f"{value:.2f}" for value in row[3:6]), f"{row[6]:,}"]
            for row in audit.pairs.head(_MOST_PAIRS).iter_rows()
        ]
        table = Display("", audit.pairs.columns, lines, left=(0, 1, 2))
        sections.append(Section("The pairs that differ most", [table]))
    real, other, held = audit.rows.values()
    lead = f"{other:,} rows against {real:,} real ones"
    return Page("Audit", lead + (f", with {held:,} more held out." if held else "."), sections)


_MOST_STUDIED = 6
_COMPARISON = "Each model learns from more and more rows, and is scored on rows that were held out."
_RULE_STUDY = (
    "Rules are learnt from samples of known classes, and set beside the best rule there is."
)
_CAPTIONS = {
    "density": "The fitted density or mass over the data.",
    "cdf": "The fitted and the observed share of values at or below each point.",
    "qq": "Where the family suits the data, the points lie along the line.",
    "probability": "On this paper the fit is straight, and suitable data stay near its band.",
    "tail": "On these logarithmic axes, a tail that falls as a power is straight.",
    "quantiles": "Where there are other covariates, the points are moved to their typical values.",
    "residuals": "Under a suitable fit they show no pattern, and 95% lie between the dashed lines.",
    "survival": "The share that outlives each age. The shade is what the data allow.",
    "profile": "The plain profile's 95% limits are where a curve meets the dashed line.",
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
    if isinstance(fit, NoFailureFit):
        return ["The limits are exact.", _untitled(fit.display())]
    quick = fit._printed_method != "auto"
    how = "Wald's" if quick else "exact where that is possible, and otherwise from the likelihood"
    text = f"Standard errors come from the observed information. The limits are {how}."
    return ["Errors and limits are robust." if fit._robust else text, _untitled(fit.display())]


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


def _curves_page(result: Comparison | RuleStudy, lead: str) -> Page:
    table = result.display()
    sections = [Section("Curves", [_plots(result)]), Section("Results", [_untitled(table)])]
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
            return _curves_page(result, _RULE_STUDY)
        case Comparison():
            return _curves_page(result, _COMPARISON)
    table = result.display()
    parts: list[Content] = [_plots(result)] if isinstance(result, SurvivalCurve) else []
    return Page(table.title, "", [Section("Result", [*parts, _untitled(table)])])

"""The part of an audit's page that compares histories."""

from genlearn.evaluation.audit.auditing import Audit
from genlearn.evaluation.audit.histories import BUNDLE
from genlearn.evaluation.reports.parts import Gallery, Picture, Score, Scores, Section

_CAPTIONS = {
    "lengths": "How many rows a group has.",
    "histories": f"Each line is the mean of {BUNDLE} like histories, so none is one person's.",
}


def history_sections(audit: Audit) -> list[Section]:
    """None, unless the tables have a key."""
    if (found := audit.histories) is None:
        return []
    aucs = (
        ("Steps", found.steps, "AUC on rows with their changes; 0.5 is ideal"),
        ("Histories", found.groups, "AUC on whole histories; 0.5 is ideal"),
    )
    scores = [Score(name, f"{auc:.3f}", text) for name, auc, text in aucs if auc is not None]
    scores.append(Score("Lengths", f"{found.lengths:.3f}", "the largest gap between two shares"))
    pictures = (
        Picture.of(audit.plot(panel=name), f"{name} plot", _CAPTIONS[name]) for name in found.panels
    )
    text = f"{found.counts['other']:,} histories against {found.counts['real']:,} real ones."
    galleries = [Gallery([picture]) for picture in pictures]
    return [Section("Histories", [text, Scores(scores), found.table(), *galleries])]

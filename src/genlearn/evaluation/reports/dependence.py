"""The section of a model's page on which columns depend on which."""

from genlearn.core.messages import Display
from genlearn.evaluation.reports.parts import Gallery, Picture, Section
from genlearn.model.model import Model
from genlearn.model.questions.conditions import column_at
from genlearn.model.questions.dependence import dependence, varying_cells
from genlearn.model.questions.figures import dependence_figure

_TITLE = "Which columns depend on which"
_MOST_COLUMNS, _MOST_PAIRS = 60, 12


def dependence_section(model: Model) -> Section:
    """For any model with a density. One whose columns cannot be compared gets the reason."""
    cells = varying_cells(model)
    # The target comes last, and matters most.
    shown = cells[:-1][: _MOST_COLUMNS - 1] + cells[-1:]
    try:
        found = dependence(model, [column_at(model, cell).name for cell in shown])
    except ValueError as error:
        return Section(_TITLE, [str(error)])
    text = (
        "How much one column says of another under the model, whatever the shape of their "
        "relation: 0 for nothing, and for normal columns the size of their correlation. A pair "
        "may depend only through a third column, so none of this need be a cause."
    )
    if len(shown) < len(cells):
        text += f" Only {len(shown)} of the {len(cells):,} columns are compared here."
    rows = [
        [found.names[pair.first], found.names[pair.second], f"{pair.strength:.2f}"]
        for pair in found.pairs[:_MOST_PAIRS]
        if pair.strength
    ]
    if not rows:
        return Section(_TITLE, [text, "The model takes all these columns for independent."])
    picture = Picture.of(dependence_figure(found), "The strength of each pair of columns")
    table = Display("", ["column", "other", "strength"], rows, left=(0, 1))
    return Section(_TITLE, [text, Gallery([picture]), table])

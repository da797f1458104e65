"""`genlearn predict`."""

import functools
from typing import Annotated, Any

from typer import Option

from genlearn.cli.options import (
    NO_CLASSES,
    Data,
    FileOptions,
    Keep,
    LossFile,
    ModelFile,
    Output,
    Priors,
    Scheduler,
    Seed,
    Threads,
    refuse,
)

ORDER = 20


def predict(
    model_file: ModelFile,
    data: Data,
    *,
    loss: LossFile = None,
    priors: Priors = None,
    budget: Annotated[
        list[str] | None,
        Option(metavar="ACTION=SHARE,...", help="The largest share of the rows to get an action."),
    ] = None,
    ask: Annotated[
        bool, Option("--ask", help="Add the empty column most worth measuring, and its worth.")
    ] = False,
    explain: Annotated[
        bool, Option("--explain", help="Add each column's share of the log-odds.")
    ] = False,
    reasons: Annotated[
        int, Option(metavar="N", min=0, max=100, help="Add the N leading reasons for the decision.")
    ] = 0,
    toward: Annotated[
        str | None,
        Option(metavar="CLASS", help="Explain, with every positive share speaking for this class."),
    ] = None,
    level: Annotated[
        float | None, Option(metavar="X", help="For a number: the interval's share (0.9).")
    ] = None,
    quantiles: Annotated[
        list[str] | None, Option(metavar="X,...", help="For a number: add these quantiles.")
    ] = None,
    keep: Keep = None,
    output: Output = None,
    seed: Seed = 0,
    threads: Threads = None,
    scheduler: Scheduler = None,
    files: FileOptions,
) -> None:
    """Decide each row at least expected loss.

    Writes the columns decision, expected_loss and one p_<class> for each class. With
    `--priors estimate`, the class shares are estimated from these rows. A model from `cluster`
    gives each row its cluster, and a regression its mean and the interval from low to high.
    """
    from genlearn.cli import answers
    from genlearn.cli.inputs import answering, deciding_model, scanned
    from genlearn.cli.options import assignments, number
    from genlearn.cli.outputs import write_rows
    from genlearn.cli.workers import answered
    from genlearn.core.messages import warn
    from genlearn.core.progress import tracked
    from genlearn.model.automatic.regression import Regression
    from genlearn.model.queries.costs import as_budget, schema_with_costs
    from genlearn.model.queries.decisions import loss_of
    from genlearn.model.queries.explanations import class_toward

    model, table = answering(model_file).model, scanned(data, files)
    why = explain or (toward is not None and not reasons)
    limits = assignments(budget, "--budget", "ACTION=SHARE")
    if model.has(Regression):
        refuse(NO_CLASSES, budget=budget, ask=ask, toward=not reasons and toward)
        asked = answers.number_question(
            deciding_model(model, table, loss, priors, files),
            loss is not None,
            level,
            quantiles,
            why=(seed or 0) if why else None,
            toward=toward,
            n_reasons=reasons,
            keep=keep,
            threads=threads,
        )
        write_rows(answered(asked, table.frames(model.schema), scheduler), output)
        return
    if level is not None or quantiles:
        raise ValueError("--level and --quantiles are for a model from --model regression.")
    if reasons and limits and toward is None:
        raise ValueError(
            "Under --budget a decision depends on the other rows, and reasons may not. Name the "
            "class that they should speak for with --toward."
        )
    if model.target is not None:
        model = deciding_model(model, table, loss, priors, files)
    elif reasons:
        raise ValueError(f"{model_file} has only clusters, so --reasons does not apply.")
    elif loss or priors or why or limits or ask:
        raise ValueError(
            f"{model_file} has only clusters, so --loss, --priors, --budget, --ask and --explain "
            "do not apply."
        )
    schema = schema_with_costs(model.schema, model.loss, table.columns)
    options: dict[str, Any] = {"model": model, "threads": threads}
    question = functools.partial(
        answers.predictions,
        keep=keep,
        why=why,
        n_reasons=reasons,
        toward=toward,
        ask=ask,
        seed=seed or 0,
        **options,
    )
    if why:
        warn(answers.direction_of_shares(model, class_toward(model, toward)))
    rows = answered(question, table.frames(schema), scheduler)
    if limits:
        actions = loss_of(model).actions
        shares = as_budget(
            {name: number(word, "--budget") for name, word in limits.items()}, actions
        )
        weigh = functools.partial(answers.expected_losses, **options)
        risks = tracked("Weighing rows", answered(weigh, table.frames(schema), scheduler))
        rows = answers.within_budget(rows, risks, actions, shares)
    write_rows(rows, output)

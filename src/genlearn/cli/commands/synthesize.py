"""`genlearn synthesize`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from genlearn.cli.commands.sample import Bounds, EmptyCells, Given, Groups
from genlearn.cli.options import (
    Data,
    Effort,
    FileOptions,
    Group,
    Link,
    MinCount,
    NoLinks,
    NoPersonal,
    Personal,
    Report,
    Seed,
    Threads,
    Time,
    Trees,
    effort_option,
    group_options,
    links_option,
    privacy_options,
    refuse,
    trees_option,
)
from genlearn.cli.private import (
    Delta,
    DomainFile,
    Epsilon,
    Favoured,
    MaxRows,
    Save,
    synthesize_privately,
)
from genlearn.cli.related_options import KeptTables, Key, MoreTables, Scale
from genlearn.cli.terminal import counted, say
from genlearn.io.databases.addresses import is_database, names_database

ORDER = 55

Count = Annotated[
    int | None,
    Option("--rows", "-n", metavar="N", min=1, help="How many rows to draw; as many as DATA has."),
]
# As a Path, a URL would lose a slash.
Destination = Annotated[
    str | None,
    Option(
        "--output",
        "-o",
        metavar="FILE",
        help="A .csv, .tsv, .gz, .parquet or .xlsx file; a folder for related tables; or a .sqlite "
        "file or PostgreSQL URL. By default, standard output.",
    ),
]
Force = Annotated[bool, Option("--force", help="Write the rows even if they fail the audit.")]


def synthesize(
    data: Data,
    more: MoreTables = None,
    *,
    output: Destination = None,
    key: Key = None,
    keep_table: KeptTables = None,
    scale: Scale = None,
    rows: Count = None,
    groups: Groups = None,
    group: Group = None,
    time: Time = None,
    trees: Trees = None,
    effort: Effort = None,
    link: Link = None,
    no_links: NoLinks = False,
    given: Given = None,
    bounds: Bounds = None,
    empty_cells: EmptyCells = True,
    force: Force = False,
    personal: Personal = None,
    no_personal: NoPersonal = False,
    min_count: MinCount = 5,
    report: Report = None,
    epsilon: Epsilon = None,
    delta: Delta = None,
    domain: DomainFile = None,
    max_rows: MaxRows = None,
    target: Favoured = None,
    save: Save = None,
    seed: Seed = 0,
    threads: Threads = None,
    files: FileOptions,
) -> None:
    """Write a synthetic stand-in for a table, unless its audit finds that it gives people away.

    A fifth of the rows, or at most 5,000, are held out, to tell whether the new rows pass for
    real and whether they lie too near those that were learnt from. Where rows have a group's key,
    whole histories are held out and drawn. Passing the audit is no guarantee of privacy.

    Several related tables go to the folder --output, with all their keys kept. They are learnt
    whole, and for the audit once more without a fifth of the people. A database goes to a new one
    with the same schema, unless --table names one table.

    With --epsilon, the rows are differentially private. None is held out, and only --report asks
    for an audit, which is not private.
    """
    private = {"delta": delta, "domain": domain, "max_rows": max_rows, "target": target}
    paths, into_database = [data, *(more or ())], names_database(output)
    path = None if output is None else Path(output)
    if more or key or keep_table or scale is not None or (is_database(data) and not files.table):
        from genlearn.cli import related

        single = {"rows": rows, "groups": groups, "group": group, "time": time, "link": link}
        others = {"bounds": bounds, "no-empty-cells": not empty_cells, "epsilon": epsilon}
        refuse("{} is for one table, and not for related ones.", **single, **others, **private)
        fitting = privacy_options(personal, no_personal, min_count) | {
            "keep": related.keep_option(keep_table),
            "links": links_option(None, no_links),
            "trees": trees_option(trees),
            "effort": effort_option(effort),
            "n_threads": threads,
        }
        size = 1.0 if scale is None else scale
        options = related.RelatedOptions(fitting, size, given, seed, force, report, save)
        if into_database or any(map(is_database, paths)):
            from genlearn.cli.databases import synthesize_database

            synthesize_database(paths, files, key, output, options)
            return
        write = related.folder_writer(path, related.file_names(paths), paths)
        tables = related.read_tables(paths, files)
        related.synthesize_tables(tables, key or "auto", write, str(output), options)
        return
    if epsilon is not None:
        unfit = {"groups": groups, "time": time, "trees": trees, "effort": effort, "link": link}
        refuse("A private model has no histories, trees or links. Leave {} out.", **unfit)
        by_count = {"personal": personal, "no-personal": no_personal, "min-count": min_count != 5}
        refuse("A private model is protected by its noise. Leave {} out.", **by_count)
        if into_database:
            raise ValueError("A private model's rows go to a file. Choose another --output.")
        synthesize_privately(
            data,
            files,
            private | {"epsilon": epsilon, "group": group, "n_threads": threads},
            output=path,
            save=save,
            report=report,
            rows=rows,
            given=given,
            bounds=bounds,
            empty=empty_cells,
            seed=seed,
        )
        return
    refuse("{} is for a private model. Add --epsilon.", **private, save=save)
    from genlearn.cli.inputs import conditions, scanned
    from genlearn.cli.outputs import beside_rows, goes_to_stdout, write_report, write_rows
    from genlearn.cli.summaries import say_protection, say_synthesis
    from genlearn.core.messages import warn
    from genlearn.evaluation.audit.stand_in import StandIn, require_safe
    from genlearn.model.queries.description import describe
    from genlearn.model.queries.histories import new_frames
    from genlearn.table.schema import Reading

    links = links_option(link, no_links)
    privacy = privacy_options(personal, no_personal, min_count)
    reading = Reading(**group_options(group, time), personal=privacy["personal"])
    real, writer = scanned(data, files), None
    if into_database:
        from genlearn.cli.databases import TableWriter

        writer = TableWriter(str(output), data, files, real)
    learning = trees_option(trees), seed, threads, reading, min_count, effort_option(effort)
    stand_in = StandIn.of(real, links, *learning)
    model = stand_in.model
    n = rows or model.survey.n_rows
    frames = new_frames(
        model,
        rows if groups else n,
        groups,
        given=conditions(given, model.schema.inputs, "--given"),
        bounds=conditions(bounds, model.schema.inputs, "--bounds"),
        empty=empty_cells,
        rng=seed,
        n_threads=threads,
    )
    result = stand_in.audit(n, seed, threads)
    if result is not None:
        write_report(result, report)
    elif report is not None:
        warn(f"So few rows cannot be audited, so {report} is not written.")
    if not force:
        require_safe(result)
        stand_in.protection.require_enough_people("draws no rows")
    if writer:
        writer.write(frames)
    else:
        write_rows(frames, path)
    for sentence in (*(result.reasons + result.warnings if result else ()), *stand_in.warnings):
        warn(sentence)
    with beside_rows(path):
        held = 0 if stand_in.held is None else len(stand_in.held)
        say(f"Learnt from {counted(len(stand_in.learnt), 'row')}, with {held:,} held out.")
        say_protection(record := describe(model))
        say_synthesis(record)
        say(f"\n{result or 'So few rows cannot be audited.'}")
        written = counted(groups, "group") if groups else counted(n, "row")
        destination = writer.database.label if writer else path
        say(f"\nWrote {written}{'' if goes_to_stdout(path) else f' to {destination}'}.")
        say("They carry no guarantee of privacy.")

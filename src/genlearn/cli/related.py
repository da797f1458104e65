"""What `synthesize`, `sample` and `audit` do with a set of related tables."""

import dataclasses
import itertools
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

import genlearn as gl
from genlearn.cli.inputs import conditions, read_options
from genlearn.cli.options import FileOptions
from genlearn.cli.outputs import goes_to_stdout, write_report
from genlearn.cli.terminal import counted, say, say_json
from genlearn.core.messages import held_warnings, show, show_all, warn
from genlearn.core.options import seed_of
from genlearn.io.files import find_files
from genlearn.io.reading import read_table
from genlearn.io.writing import write_table
from genlearn.model.file import read_model
from genlearn.model.model import Model
from genlearn.model.related.plan import plan_of
from genlearn.model.related.sampling import gathered, given_columns, new_tables, require_scale
from genlearn.model.related.tables import RelatedTables
from genlearn.table.schema import Column

Parts = Iterator[tuple[str, pl.DataFrame]]
_ENDINGS = ".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet", ".xlsx"


@dataclass(frozen=True)
class RelatedOptions:
    """`fitting` has further options of `RelatedDensity`, and `given` the words of `--given`."""

    fitting: Mapping[str, Any]
    scale: float = 1.0
    given: list[str] | None = None
    seed: int | None = 0
    force: bool = False
    report: Path | None = None
    save: Path | None = None


def keep_option(words: list[str] | None) -> Any:
    return None if words == ["none"] else words or "auto"


def file_names(paths: Sequence[str]) -> dict[str, str]:
    """By table, which is named after its file, the name of the file that it is written to."""
    found: dict[str, str] = {}
    for path in map(Path, paths):
        ending = next((x for x in _ENDINGS if path.name.lower().endswith(x)), None)
        name = path.name[: -len(ending)] if ending else path.stem
        if name in found or str(path) == "-" or not set(name).isdisjoint("*?"):
            raise ValueError(
                f"Related tables are named after their files, and {show(str(path))} gives no name "
                "of its own. Put each table into one file, with a different name."
            )
        found[name] = name + (ending or ".csv")
    return found


def read_tables(paths: Sequence[str], files: FileOptions) -> dict[str, pl.DataFrame]:
    """`--kinds` and `--ignore` name a column of any table, or "table.column"."""
    options, tables, used = read_options(files), {}, set[str]()
    kinds = options.pop("kinds")
    for name, path in zip(file_names(paths), paths, strict=True):
        tables[name] = frame = read_table(path, **options)
        named = {key: column for key in kinds if (column := key.removeprefix(f"{name}.")) in frame}
        if named:
            used |= set(named)
            tables[name] = read_table(path, **options, kinds={named[x]: kinds[x] for x in named})
    if unknown := sorted(set(kinds) - used):
        raise ValueError(f"No table has the column {show_all(unknown)}.")
    return tables


def read_folder(folder: str, files: FileOptions) -> dict[str, pl.DataFrame]:
    if not Path(folder).is_dir():
        raise ValueError(f"Related tables are audited by folder, and {folder} is none.")
    paths = sorted(str(x) for x in Path(folder).iterdir() if x.name.lower().endswith(_ENDINGS))
    if not paths:
        raise ValueError(f"The folder {folder} has no tables.")
    return read_tables(paths, files)


def folder_writer(
    folder: Path | None, names: Mapping[str, str], inputs: Iterable[str] = ()
) -> Callable[[Parts], None]:
    """`names` has each table's file. None is put in its place before all are whole."""
    if folder is None or goes_to_stdout(folder):
        raise ValueError("Related tables go to a file each. Name their folder with --output.")
    if folder.is_file() or folder.name.lower().endswith(_ENDINGS):
        raise ValueError(f"--output needs a folder for related tables, but {folder} names a file.")
    if not folder.parent.is_dir():
        raise ValueError(
            f"There is no folder {folder.parent}. Make it, or choose another --output."
        )
    sources = [file for path in inputs for file in find_files(path)[1]]
    for name in names.values():
        if Path(name).name != name or (folder / name).is_dir():
            raise ValueError(f"{show(name)} cannot be a file in {folder}. Rename that table.")
        if (folder / name).exists() and any(map((folder / name).samefile, sources)):
            raise ValueError(f"--output would overwrite the input {folder / name}. Choose another.")

    def write(parts: Parts) -> None:
        nearest = folder if folder.is_dir() else folder.parent
        with tempfile.TemporaryDirectory(prefix=".genlearn-", dir=nearest) as temporary:
            staging, spooled = Path(temporary), {name: list[Path]() for name in names}
            for number, (name, frame) in enumerate(parts):
                frame.write_ipc(path := staging / f"{number}.arrow")
                spooled[name].append(path)
            for name, paths in spooled.items():
                write_table((pl.read_ipc(x.read_bytes()) for x in paths), staging / names[name])
            folder.mkdir(exist_ok=True)
            for file in names.values():
                (staging / file).replace(folder / file)

    return write


def given_option(model: RelatedTables, words: list[str] | None) -> Any:
    columns = [
        dataclasses.replace(column, name=key)
        for key, (table, name) in given_columns(model).items()
        for column in [x for x in table.schema.columns if x.name == name]
        or [Column(name, "category", "text", ("",))]
    ]
    return conditions(words, columns, "--given")


def show_model(saved: Model, json: bool = False) -> None:
    model = saved.part(RelatedTables)
    seen = {table.name: table.rows_learnt_from for table in model.drawn if table.rows_learnt_from}
    if json:
        found = {"tables": model.names, "keys": model.keys.texts, "links": model.link_texts}
        say_json(found | {"personal": model.details, "kept": model.kept, "rows_learnt_from": seen})
        return
    details = [f"{name} ({kind})" for name, kind in model.details.items()]
    lists = {"Keys": model.keys.texts, "Links": model.link_texts, "Invented": details}
    learnt = [f"{name}: {counted(n_rows, 'row')}" for name, n_rows in seen.items()]
    lists |= {"Kept as they are": model.kept, "Boosted trees learnt from": learnt}
    for title, lines in lists.items():
        for line in itertools.chain([f"{title}:"] if lines else [], (f"  {x}" for x in lines)):
            say(line)


def sample_tables(
    path: Path, scale: float, given: list[str] | None, seed: int | None, folder: Path | None
) -> None:
    if (model := read_model(path).model.find(RelatedTables)) is None:
        raise ValueError(f"--scale is for related tables, and {path} models one. Use --rows.")
    write = folder_writer(folder, {name: f"{name}.csv" for name in model.names})
    write(new_tables(model, scale, given_option(model, given), seed))


def _trial(
    tables: Mapping[str, pl.DataFrame], model: RelatedTables, options: RelatedOptions
) -> Any:
    """The audit of a second fit, without some people, against those; or None if they are too few.

    The model that is given out learns from everybody, so that sizes and catalogues stay whole.
    """
    from genlearn.evaluation.audit.auditing import audit
    from genlearn.evaluation.audit.tables import FEWEST_ROWS, FEWEST_TO_HOLD_OUT, HELD_SHARE

    alike = {"keys": model.keys, "keep": model.kept}
    # The first fit has given the warnings.
    with held_warnings():
        plan = plan_of(tables, model.keys, model.kept)
        sides = plan.split(HELD_SHARE, FEWEST_TO_HOLD_OUT, FEWEST_ROWS, seed_of(options.seed))
        if not sides:
            return None
        density = gl.RelatedDensity(random_state=options.seed, **{**options.fitting, **alike})
        new = density.fit(sides[0]).sample(rng=options.seed)
        return audit(sides[0], new, sides[1], rng=options.seed, **alike)


def synthesize_tables(
    tables: Mapping[str, pl.DataFrame],
    keys: Any,
    write: Callable[[Parts], None],
    destination: str,
    options: RelatedOptions,
) -> None:
    """Fit and audit, and unless that fails, call `write` once with the parts of the new tables."""
    from genlearn.estimators.base import model_of
    from genlearn.evaluation.audit.auditing import audit

    require_scale(options.scale)
    density = gl.RelatedDensity(keys=keys, random_state=options.seed, **options.fitting).fit(tables)
    model, sizes = model_of(density).part(RelatedTables), Counter[str]()
    show_model(model_of(density))
    if not model.keys.foreign:
        warn("No foreign key was found, so each table is drawn by itself. State them with --key.")
    given = given_option(model, options.given)
    parts = new_tables(model, options.scale, given, options.seed)
    audited = list(new_tables(model, rng=options.seed))
    new = gathered(model, iter(audited))
    result = audit(tables, new, rng=options.seed, keys=model.keys, keep=model.kept)
    if trial := _trial(tables, model, options):
        result = result.with_risks_of(trial)
    write_report(result, options.report)
    if not result.safe and not options.force:
        raise ValueError(
            f"No tables were written, since they fail the audit. {' '.join(result.reasons)} Leave "
            "out the columns at fault with --ignore. --force writes the tables all the same."
        )

    def counting(parts: Iterable[tuple[str, pl.DataFrame]]) -> Parts:
        for name, frame in parts:
            sizes[name] += len(frame)
            yield name, frame

    write(counting(audited if options.scale == 1 and not given else parts))
    if options.save is not None:
        gl.save(density, options.save)
    say(f"\n{result}")
    written = f"{counted(len(sizes), 'table')} of {counted(sizes.total(), 'row')}"
    say(f"\nWrote {written} to {destination}.")
    say("They carry no guarantee of privacy.")

"""Reading a file as an earlier one was read, such as the one that a model was trained on."""

import dataclasses

from genlearn.files.options import ReadOptions
from genlearn.files.reader.judging import Context
from genlearn.tables.schema import Settings

# These say how cells are written. The other options are about one file's bytes and layout.
_MEANINGS, _MARKS, _ORDER = ("empty", "units", "case"), ("decimal", "thousands"), ("date_order",)
_DEFAULTS = ReadOptions()


def settings_of(options: ReadOptions) -> Settings:
    """What is worth recalling of `options`."""
    values = {name: getattr(options, name) for name in _MEANINGS + _MARKS + _ORDER}
    return tuple((name, own) for name, own in values.items() if own != getattr(_DEFAULTS, name))


def _has_other_mark(context: Context, mark: str) -> bool:
    if context.options.decimal:
        return context.options.decimal != mark
    # Workbooks and Parquet store numbers, which are shown with a point.
    shown = {"."} if context.separator is None else context.decimals
    return bool(shown) and mark not in shown


def readings(context: Context, recalled: Settings) -> list[Context]:
    """Ways to read a file, best first. Its own options, and its cells, overrule the `recalled`."""
    given = dict(settings_of(context.options))
    usual = {name: value for name, value in recalled if name not in given}
    mark = dict(recalled).get("decimal")
    marks = () if mark and _has_other_mark(context, mark) else _MARKS
    found: list[ReadOptions] = []
    for names in (marks + _ORDER, marks, _ORDER, ()):
        kept = {name: usual[name] for name in _MEANINGS + names if name in usual}
        if (options := dataclasses.replace(context.options, **kept)) not in found:
            found.append(options)
    return [dataclasses.replace(context, options=options) for options in found]

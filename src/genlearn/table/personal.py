"""Personal details, found by their form, their column's name, or going one to one with a group."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from genlearn.core.arrays import Ints
from genlearn.core.messages import show, suggest
from genlearn.core.options import is_auto
from genlearn.table.group_names import KeyName, key_name
from genlearn.table.raw import TIME_UNITS, Labels, Numbers, Raw, as_labels

_OWNER = (
    r"(full|real|legal|display|person|patient|pt|subject|participant|respondent|customer|cust"
    r"|client|member|user|child|student|pupil|employee|emp|staff|worker|player|applicant|candidate"
    r"|borrower|holder|cardholder|owner|tenant|guest|passenger|driver|donor|buyer|seller|host"
    r"|author|contact|kin|spouse|partner|mother|father|parent|guardian|doctor|physician|gp|nurse"
    r"|surgeon|teacher|manager|agent|rep|sender|recipient|payee|beneficiary)s?"
)
_NUMBER = r"( ?(number|num|no|nr))?"
# By kind, the last words of a column's name. The first kind that fits counts.
_NAMES = {
    "email": r"(e ?)?mail( ?addr(ess)?)?|correo|courriel",
    "ip_address": r"ip(v[46])?( ?addr(ess)?)?",
    "first_name": r"(first|given|middle|fore|nick|f) ?name|vorname|prenom",
    "last_name": r"(last|family|maiden|sur|l) ?name|nachname|apellidos?",
    "user_name": r"username|login|screen ?name",
    "name": rf"{_OWNER} ?name|name of (the )?{_OWNER}|next of kin",
    "phone": rf"((tele|cell|mobile|home|work)?phone|tel|telefono?|mobile|cell|fax|msisdn){_NUMBER}"
    r"|contact (number|no)",
    "address": r"(street ?)?addr(ess|esse)?( line)?|street",
    "card": rf"(credit ?|debit ?)card{_NUMBER}|(card|cc) ?(number|num|no|nr)|ccn|pan",
    "national_id": r"(ssn|sin|nino|nhs|bsn|cpf|dni|nif|pesel|aadhaa?r|passport|personnummer"
    rf"|social security|national insurance|medicare)( id)?{_NUMBER}"
    rf"|(national|tax|insurance|licen[cs]e) ?(id{_NUMBER}|number|no)|drivers? licen[cs]e",
    "account": rf"iban|bank account{_NUMBER}",
}
_STREET = r"st|street|rd|road|ave|avenue|lane|ln|drive|dr|way|close|court|ct|place|blvd|terrace"
_FORMS = {
    "email": r"(.*[\s<:])?[^\s@]+@[^\s@]+\.[a-z]{2,}([\s>;,].*)?",
    "ip_address": r"((25[0-5]|2[0-4]\d|1?\d?\d)\.){3}(25[0-5]|2[0-4]\d|1?\d?\d)",
    "national_id": r"\d{3}-\d\d-\d{4}|[a-z]{2} ?\d\d ?\d\d ?\d\d ?[a-d]|\d{3}\.\d{3}\.\d{3}-\d\d",
    "account": r"[a-z]{2}\d\d( ?[a-z\d]{4}){3,7}( ?[a-z\d]{1,3})?",
    "phone": r"((\+?1|001)[ .-]?)?(\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4}( ?x\d+)?"
    r"|\+\d([ ()./-]{0,2}\d){8,14}|\(?0\d{1,4}\)?[ -]\d{3,8}( ?\d{3,4}|-\d{4})|0\d([ .]\d\d){4}",
    "address": rf"(?s:.*)\d+[a-z]?,? [^\W\d].* ({_STREET})\b(?s:.*)|.*(stra(ss|ß)e|str\.|weg) \d.*",
}
# Many people share these, so they tell nobody apart.
SHARED_KINDS = ("first_name", "last_name", "text")
KINDS = (*_NAMES, "identifier", "text")
# These may be held as numbers.
_NUMERIC = ("phone", "card", "national_id", "account")
_FULL_NAME = re.compile(r"[^\W\d_][^\d\s_]*(,? [^\W\d_][^\d\s_]*){1,3}")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+(?:[46]\b)?")

# A name alone says little of a column with fewer values: "phone" may hold yes and no.
_FEWEST_VALUES = 8
_JUDGED_VALUES = 200
# A counter or an amount may be one to one with a group, but not with so many digits in each value.
_CODE_DIGITS, _LEAST_DIGITS = 8, 6
LEAST_CARD = 1e11


def stated_details(option: Any) -> dict[str | int, str | None] | None:
    """The columns that the option `personal` names, with any kinds; None if it is turned off."""
    if option is None:
        return None
    if is_auto(option):
        return {}
    listed = [option] if isinstance(option, str) else option
    if not isinstance(listed, Mapping | list | tuple):
        raise ValueError(
            'personal must be "auto", None, a list of columns, or a mapping such as '
            f'{{"tel": "phone"}}, not {show(option)}.'
        )
    stated = dict(listed) if isinstance(listed, Mapping) else dict.fromkeys(listed)
    for kind in stated.values():
        if kind is not None and kind not in KINDS:
            raise ValueError(f"personal: there is no kind {show(kind)}. {suggest(kind, KINDS)}")
    return stated


def kind_by_name(name: str) -> str | None:
    words = " ".join(_WORD.findall(name)).lower()
    words = re.sub(r" (home|work|primary|secondary|alt|raw|text)$", "", words)
    found = (kind for kind, last in _NAMES.items() if re.fullmatch(f"(.* )?({last})", words))
    return next(found, "identifier" if key_name(name) == KeyName.NUMBERED_PERSON else None)


def names_a_number(name: str) -> bool:
    """Whether a column is named as a detail that may be held as a number."""
    return kind_by_name(name) in (*_NUMERIC, "identifier")


def has_personal_form(text: str) -> bool:
    return _is_card(text) or any(_fits(text, form) for form in _FORMS.values())


def _fits(text: str, form: str) -> bool:
    return len(text) < 200 and bool(re.fullmatch(form, text, re.I))


def _is_card(text: str) -> bool:
    """By its length and Luhn's check digit."""
    digits = re.sub("[ -]", "", text)
    if not re.fullmatch("[0-9]{12,19}", digits):
        return False
    doubled = (sum(divmod(2 * int(digit), 10)) for digit in digits[-2::-2])
    return (sum(map(int, digits[::-2])) + sum(doubled)) % 10 == 0


def _kind_by_form(texts: Sequence[str]) -> str | None:
    if len(texts) >= 3 and sum(map(_is_card, texts)) > 0.8 * len(texts):
        return "card"
    for kind, form in _FORMS.items():
        fitting = sum(_fits(text, form) for text in texts)
        if fitting >= max(len(texts) / (5 if kind == "email" else 2), 2):
            return kind
    return None


def _is_whole(raw: Numbers, rows: slice | Ints) -> bool:
    first = raw.floats(slice(_JUDGED_VALUES)) if isinstance(rows, slice) else raw.floats()[rows]
    return raw.dtype not in TIME_UNITS and not (first[np.isfinite(first)] % 1).any()


def _may_be_card(raw: Numbers) -> bool:
    first = raw.floats(slice(_JUDGED_VALUES))
    # Cells that are empty or all alike say nothing of the later ones.
    is_telling = np.fmin.reduce(first, initial=np.inf) < np.fmax.reduce(first, initial=-np.inf)
    return bool(((first if is_telling else raw.floats()) >= LEAST_CARD).any())


def as_text(level: Any) -> str:
    """A column with an empty cell may hold its whole numbers as floats."""
    return str(int(level) if isinstance(level, float) and level.is_integer() else level).strip()


def _distinct(raw: Raw, rows: slice | Ints) -> tuple[list[str], int, int]:
    """Some distinct values as text, the number of them all, and that of the filled cells."""
    labels: Labels = as_labels(raw)
    codes = labels.codes[rows]
    counts = np.bincount(codes + 1, minlength=len(labels.levels) + 1)[1:]
    used = [code for code in np.flatnonzero(counts).tolist() if labels.levels[code] is not None]
    # Sorted, so that the judgement does not depend on how a library numbers its levels.
    texts = sorted(as_text(labels.levels[code]) for code in used)
    return texts[:: len(texts) // _JUDGED_VALUES + 1], len(texts), int(counts[used].sum())


def _most(texts: Sequence[str], form: str | re.Pattern[str]) -> bool:
    return sum(bool(re.fullmatch(form, text)) for text in texts) > len(texts) / 2


def _digits(count: int) -> str:
    return rf"(\D*\d){{{count}}}.*"


def kind_of(name: str, raw: Raw, rows: slice | Ints, is_alias: bool = False) -> str | None:
    """What personal detail the `rows` of a column hold. An alias goes one to one with a group."""
    named, numeric = kind_by_name(name), isinstance(raw, Numbers)
    if isinstance(raw, Numbers):
        suspect = names_a_number(name) or is_alias or _may_be_card(raw)
        if not (suspect and _is_whole(raw, rows)):
            return None
    texts, distinct, cells = _distinct(raw, rows)
    if formed := _kind_by_form(texts):
        return named if named in _NUMERIC and formed in _NUMERIC else formed
    if named in _NUMERIC and _most(texts, _digits(_LEAST_DIGITS)):
        return named
    if distinct < min(_FEWEST_VALUES, max(cells, 3)):
        return None
    # A categorical or floating-point type says that a key is meant as an input.
    if named == "identifier":
        is_meant = raw.dtype == "category" or raw.dtype.startswith("float")
        return named if is_alias or not (is_meant or distinct < _FEWEST_VALUES) else None
    if numeric:
        alike = len({len(text) for text in texts}) == 1 and len(texts[0]) >= _CODE_DIGITS
        return "identifier" if is_alias and alike else None
    if named is not None and named not in _NUMERIC:
        return named
    could_be_names = _most(texts, _FULL_NAME) and _most(texts, r"[^a-z].*")
    bare = re.fullmatch(rf"name|nom|nombre|{_OWNER}", " ".join(_WORD.findall(name)).lower())
    if could_be_names and (bare or is_alias):
        return "name"
    if is_alias:
        return "text" if _most(texts, r"(?s)(\S+\s+){3}.*") else "identifier"
    return None

"""What a column's name suggests about groups: a person's key, a lookup, a trait or a time."""

import re
from enum import IntEnum

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_NUMBERED = r"id|uuid|guid|identifier|key|no|nr|num|number|code|ref"
_PERSON = re.compile(
    r"patient|pat|pt|subject|subj|usubj|participant|person|individual|respondent|customer|cust"
    r"|client|member|user|child|student|pupil|employee|emp|worker|player|athlete|applicant|borrower"
    r"|account|acct|household|hh|family|mother|donor|driver|guest|subscriber|policy|policyholder"
    r"|viewer|listener|rater|reviewer|voter|passenger|resident|tenant|caller|claimant|candidate"
    r"|buyer|shopper|visitor|machine|device|engine|unit|animal|mouse|rat|chick|cow|dog|pig"
)
_PERSONAL_KEY = re.compile(r"id|pid|uid|mrn|ssn|email|mail|phone|mobile|username|login")
# New rows will have the same ones of these, so what is learnt of each is of use.
_LOOKUP = re.compile(
    r"town|city|village|municipality|commune|borough|province|county|state|country|nation|region"
    r"|zip|postcode|postal|post|district|area|zone"
    r"|film|movie|book|isbn|song|track|album|video|episode|genre|publisher|advert|dish|recipe"
    r"|hotel|restaurant|venue|flight|question"
    r"|neighbou?rhood|street|location|place|station|airport|origin|dest|destination|route|carrier"
    r"|airline|product|item|sku|upc|article|store|shop|branch|brand|make|model|manufacturer"
    r"|supplier|vendor|merchant|category|type|class|group|grade|level|status|source|channel|plan"
    r"|disposition|department|dept|campaign|coupon|diag|diagnosis|drug|procedure|test|error|reason"
    r"|payer|currency|language|species|title|school|hospital|clinic|site|ward|team|course|first"
    r"|last|sur|given"
)
_TRAIT = re.compile(
    r"age|sex|gender|male|female|birth\w*|dob|born|height|weight|bmi|income|salary|educ\w*|ethnic\w*"
    r"|race|marital|married|occupation|job|employ\w*|experience|tenure|smoker?"
)
_TIME = re.compile(
    r"date|datetime|time|timestamp|ts|t|year|yr|season|quarter|month|week|day|hour|minute|period"
    r"|wave|visit|round|cycle|step|occasion|trial|session|seq|sequence"
)


class KeyName(IntEnum):
    """How much a name says that its column is the key of a group."""

    LOOKUP = 0  # town, product_id
    SILENT = 1
    NUMBERED = 2  # basket_id
    PERSON = 3  # member
    NUMBERED_PERSON = 4  # childid, id


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def _noun(name: str) -> tuple[str, bool]:
    """The last word that says what is numbered, and whether the name says that anything is."""
    words = _words(name)
    nouns = [word for word in words if not re.fullmatch(f"{_NUMBERED}|name", word)]
    if not nouns:
        return "".join(words), bool(words)
    for known in (_PERSON, _LOOKUP, _TIME):
        if joined := re.fullmatch(f"({known.pattern})(?:{_NUMBERED})", nouns[-1]):
            return joined[1], True
    return nouns[-1], any(re.fullmatch(_NUMBERED, word) for word in words)


def key_name(name: str) -> KeyName:
    noun, numbered = _noun(name)
    if _PERSON.fullmatch(noun):
        return KeyName.NUMBERED_PERSON if numbered else KeyName.PERSON
    if _PERSONAL_KEY.fullmatch(noun):
        return KeyName.NUMBERED_PERSON if noun.endswith(("id", "mrn", "ssn")) else KeyName.PERSON
    if _LOOKUP.fullmatch(noun) or _TIME.fullmatch(noun) or is_trait(name):
        return KeyName.LOOKUP
    return KeyName.NUMBERED if numbered else KeyName.SILENT


def is_trait(name: str) -> bool:
    """Whether a column is named as what describes a person."""
    return any(map(_TRAIT.fullmatch, _words(name)))


def is_time(name: str) -> bool:
    """Whether a name is a word for time and no more, as "visit_no" is and "wait_time" is not."""
    words = [word for word in _words(name) if not re.fullmatch(_NUMBERED, word)]
    return len(words) == 1 and _TIME.fullmatch(_noun(name)[0]) is not None


def mentions_time(name: str) -> bool:
    return any(_TIME.fullmatch(word.removesuffix("s")) for word in _words(name))

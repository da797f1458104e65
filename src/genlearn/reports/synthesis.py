"""The sections of a page on how a model draws rows."""

from genlearn.models.model import Model
from genlearn.queries.description import describe
from genlearn.queries.synthesis import synthesis_sentences
from genlearn.reports.parts import Caution, Points, Section


def synthesis_sections(model: Model) -> list[Section]:
    record, sections = describe(model), []
    if sentences := synthesis_sentences(record):
        caution = Caution(
            "New rows carry no guarantee of privacy. gl.audit measures how near they lie."
        )
        sections.append(Section("New rows", [*sentences, caution]))
    if record.get("links"):
        text = "All training rows keep these rules, and so does every draw and fill."
        sections.append(Section("Links", [text, Points(record["links"])]))
    return sections

"""A page as its reader meets it."""

import base64
from html.parser import HTMLParser
from xml.etree import ElementTree


class Page(HTMLParser):
    """`texts` are the page's pieces of text, and `pictures` those of each picture."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.texts, self.rows, self.pictures, self.addresses = [], [], [], [], []
        self.headings, self._open = [], None
        self.feed(path.read_text("utf-8"))
        self.text = " ".join(self.texts)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self._open = tag
        self.addresses += [value for name, value in attrs if name in ("src", "href")]
        if tag == "tr":
            self.rows.append([])
        elif tag in ("td", "th"):
            self.rows[-1].append("")
        elif tag == "img":
            svg = ElementTree.fromstring(base64.b64decode(dict(attrs)["src"].partition(",")[2]))
            self.pictures.append([own.text for own in svg.iterfind(".//{*}text")])

    def handle_endtag(self, tag):
        self._open = None

    def handle_data(self, data):
        if self._open in ("td", "th"):
            self.rows[-1][-1] = data
        elif self._open == "h2":
            self.headings.append(data)
        if self._open != "style" and data.strip():
            self.texts.append(data)

    def score(self, name):
        return self.texts[self.texts.index(name) + 1]

    def row(self, *start):
        return next(row[len(start) :] for row in self.rows if row[: len(start)] == list(start))

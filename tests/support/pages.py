"""An HTML parser for reports."""

from collections import Counter
from html.parser import HTMLParser


class PageParser(HTMLParser):
    """A parser that collects the text, the table rows and the plot count for each label."""

    def __init__(self):
        super().__init__()
        self.text, self.rows, self.plots = "", [], Counter()
        self._cell_start = 0

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        assert tag not in {"script", "link", "img", "iframe"}
        assert attributes.get("href", "#").startswith("#")
        assert not {"nan", "inf"} & set(" ".join(attributes.values()).replace(",", " ").split())
        if tag == "svg":
            self.plots[attributes.get("aria-label")] += 1
        elif tag == "tr":
            self.rows.append([])
        elif tag == "td":
            self._cell_start = len(self.text)

    def handle_endtag(self, tag):
        if tag == "td":
            self.rows[-1].append(" ".join(self.text[self._cell_start :].split()))

    def handle_data(self, data):
        self.text += data


def read_page(path):
    """Parse a report; fail on scripts, external resources or non-finite coordinates."""
    page = PageParser()
    page.feed(path.read_text("utf-8"))
    return page

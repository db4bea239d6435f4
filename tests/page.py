"""Reading a report back."""

import re
from xml.etree import ElementTree

import pandas as pd


class Page:
    """A report, read back. Apart from its empty tags, it is well-formed XML."""

    def __init__(self, path):
        self.path, self.source = path, path.read_text(encoding="utf-8")
        body = self.source[self.source.index("<body>") : self.source.index("</html>")]
        self.root = ElementTree.fromstring(re.sub(r"(<img [^>]*)>", r"\1/>", body))
        self.sections = {section.get("id"): section for section in self.root.iter("section")}

    def text(self, section):
        return " ".join("".join(self.sections[section].itertext()).split())

    def tables(self, section):
        """Each table as a frame of text, indexed by its first column."""
        frames = []
        for table in self.sections[section].iter("table"):
            header, *rows = [["".join(cell.itertext()) for cell in row] for row in table.iter("tr")]
            frames.append(pd.DataFrame(rows, columns=header).set_index(header[0]))
        return frames

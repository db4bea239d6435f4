"""Reading a report back, and opening it in a browser."""

import os
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pandas as pd
import pytest

needs_chromium = pytest.mark.skipif(shutil.which("chromium") is None, reason="Chromium is not installed")

MEASURE = """<iframe src="report.html" width="{width}" onload="
    const page = this.contentDocument, root = page.documentElement, folded = root.scrollHeight;
    page.querySelectorAll('details').forEach(fold => fold.open = true);
    const shown = [...page.images].filter(image => image.naturalWidth > 0).length;
    const overflow = root.scrollWidth - {width}, folds = folded < 0.8 * root.scrollHeight;
    document.title = `overflow ${{overflow}}, pictures ${{shown}}, folds ${{folds}}`"></iframe>"""


def numbers(cell):
    return [float(number) for number in re.findall(r"-?[\d.]+", cell.replace("\N{MINUS SIGN}", "-"))]


def chromium(folder, *arguments):
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking hide-scrollbars"
    flags += " disable-component-update disable-sync allow-file-access-from-files"
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags += " no-sandbox"  # Chromium will not start as root without it
    command = [shutil.which("chromium"), f"--user-data-dir={folder / 'profile'}"]
    command += [*(f"--{flag}" for flag in flags.split()), *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=300).stdout


def check_in_a_browser(page, folder):
    """Every picture shows, nothing overflows a phone or a desktop, and what is folded is still printed."""

    def printed_pages(source):
        (folder / "print.html").write_text(source, encoding="utf-8")
        chromium(folder, f"--print-to-pdf={folder / 'report.pdf'}", (folder / "print.html").as_uri())
        return len(re.findall(rb"/Type /Page\b", (folder / "report.pdf").read_bytes()))

    shutil.copy(page.path, folder)
    for width in (360, 1280):
        (folder / "frame.html").write_text(MEASURE.format(width=width))
        document = chromium(folder, "--dump-dom", (folder / "frame.html").as_uri())
        assert f"<title>overflow 0, pictures {page.source.count('<img')}, folds true</title>" in document
    assert (
        3
        <= printed_pages(page.source)
        == printed_pages(page.source.replace("<details>", "<details open>"))
        <= 20
    )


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

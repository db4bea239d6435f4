"""What a section is made of. Blocks hold plain text, which the template escapes."""

import base64
import io
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from matplotlib.figure import Figure

_PIXELS_PER_INCH = 96


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class Note:
    """Small print."""

    text: str


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Table:
    """Columns of formatted cells under their headers. A cell's second line is set as small print.

    The first column, and those named in `words`, are aligned as text; the others as numbers.
    """

    caption: str
    columns: Mapping[str, Sequence[object]]
    words: Sequence[str] = ()

    @staticmethod
    def of(caption: str, rows: Sequence[Mapping[str, object]], words: Sequence[str] = ()) -> "Table":
        """From each row's cells by header. A cell that a row lacks is left empty."""
        headers = dict.fromkeys(header for row in rows for header in row)
        return Table(caption, {header: [row.get(header, "") for row in rows] for header in headers}, words)


@dataclass(frozen=True)
class Picture:
    """A figure as an SVG data address, with its size in pixels."""

    source: str
    width: int
    height: int
    description: str

    @staticmethod
    def of(figure: Figure, description: str) -> "Picture":
        drawing = io.BytesIO()
        with warnings.catch_warnings():
            # The browser sets the text in its own fonts, so it does not matter which glyphs ours lack.
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
            figure.savefig(drawing, format="svg", dpi=150, metadata={"Date": None, "Creator": None})
        width, height = (round(_PIXELS_PER_INCH * side) for side in figure.get_size_inches())
        return Picture(data_address(drawing.getvalue(), "image/svg+xml"), width, height, description)


@dataclass(frozen=True)
class Gallery:
    """Pictures under one caption, side by side where there is room."""

    caption: str
    pictures: Sequence[Picture]


@dataclass(frozen=True)
class Download:
    """A file that travels inside the page."""

    text: str
    name: str
    source: str


@dataclass(frozen=True)
class Fold:
    """Detail that is folded away on a screen, and printed in full."""

    title: str
    blocks: "list[Block]"


type Status = Literal["good", "neutral", "caution"]
type Block = Heading | Paragraph | Note | Code | Bullets | Table | Gallery | Download | Fold


@dataclass(frozen=True)
class Finding:
    """A section's contribution to the conclusion.

    Attributes:
        question: If it answers one, it gets a card of its own.
        topic: The findings on one topic become one verdict.
        aside: How it reads after a worse finding on its topic, if not as its headline.
    """

    status: Status
    headline: str
    detail: str = ""
    question: str = ""
    topic: str = ""
    aside: str = ""


@dataclass
class Content:
    """The body of a section, and what it found."""

    blocks: list[Block] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)

    def add(self, *blocks: Block) -> None:
        self.blocks.extend(blocks)

    def heading(self, text: str) -> None:
        self.add(Heading(text))

    def say(self, text: str) -> None:
        self.add(Paragraph(text))

    def note(self, text: str) -> None:
        self.add(Note(text))

    def table(self, caption: str, columns: Mapping[str, Sequence[object]], words: Sequence[str] = ()) -> None:
        self.add(Table(caption, columns, words))

    def conclude(self, status: Status, headline: str, detail: str = "", question: str = "") -> None:
        self.findings.append(Finding(status, headline, detail, question))

    def fold(self, title: str) -> "Content":
        """Add a fold, and give the place for its blocks. Its findings are this section's."""
        inside = Content(findings=self.findings)
        self.add(Fold(title, inside.blocks))
        return inside

    def show(self, figure: Figure, description: str, caption: str) -> None:
        """Add one figure. `description` stands in for it where it cannot be seen."""
        self.add(Gallery(caption, [Picture.of(figure, description)]))


def data_address(content: bytes, media_type: str) -> str:
    """An address that holds its own content."""
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"

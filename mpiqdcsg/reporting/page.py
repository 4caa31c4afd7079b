"""A page that needs no other file. Whatever is given to it is escaped, and so stays text."""

import base64
import io
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING

from mpiqdcsg.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PAGE = "report.html"
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
CSS = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1a1a1a; background: white;
       max-width: 76rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h1 { font-size: 1.7rem } h2 { font-size: 1.25rem; margin-top: 2.2rem; break-after: avoid }
figure { margin: 1.5rem 0; break-inside: avoid } img { max-width: 100% }
figcaption, dt { color: #555; font-size: .9rem } dd { margin: 0 0 .7rem }
.table { overflow-x: auto } table { border-collapse: collapse; font-size: .88rem; width: 100% }
th, td { text-align: left; vertical-align: top; padding: .3rem .55rem;
         border-bottom: 1px solid #ddd; font-variant-numeric: tabular-nums }
th { border-bottom: 2px solid #1a1a1a; vertical-align: bottom } .short { white-space: pre }
pre { background: #f4f4f4; padding: .5rem .7rem; margin: 0; white-space: pre-wrap;
      font-size: .85rem }
"""


class Page:
    def __init__(self, folder: Path, title: str) -> None:
        self.folder, self.title = folder, title
        self.parts = [_tag("h1", title)]
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise self._unwritable(error) from None

    def heading(self, text: str) -> None:
        self.parts.append(_tag("h2", text))

    def paragraph(self, text: str) -> None:
        self.parts.append(_tag("p", text))

    def items(self, texts: Iterable[str]) -> None:
        self.parts += ["<ul>", *(_tag("li", text) for text in texts), "</ul>"]

    def table(self, headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
        """A column with nothing in it is left out."""
        kept = [n for n in range(len(headings)) if any(row[n] for row in rows)]
        self.parts.append('<div class="table"><table>')
        for kind, row in [("th", headings), *(("td", row) for row in rows)]:
            self.parts.append(f"<tr>{''.join(_cell(kind, row[n]) for n in kept)}</tr>")
        self.parts.append("</table></div>")

    def commands(self, labelled: Iterable[tuple[str, str]]) -> None:
        entries = (f"{_tag('dt', label)}<dd>{_tag('pre', text)}</dd>" for label, text in labelled)
        self.parts += ["<dl>", *entries, "</dl>"]

    def figure(self, name: str, figure: Figure, caption: str) -> None:
        """Show a figure, and write it as NAME.png and NAME.pdf."""
        png, pdf = io.BytesIO(), io.BytesIO()
        figure.savefig(png, format="png")
        figure.set_layout_engine("none")  # it is laid out now, and doing so again is slow
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
        self.write(f"{name}.png", png.getvalue())
        self.write(f"{name}.pdf", pdf.getvalue())
        self.parts.append(
            f'<figure id="{name}"><img width="{120 * figure.get_figwidth():.0f}" alt="{name}" '
            f'src="data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}">'
            f'<figcaption>{escape(caption)} <a href="{name}.png">PNG</a> '
            f'<a href="{name}.pdf">PDF</a></figcaption></figure>'
        )

    def save(self) -> Path:
        head = [
            '<!doctype html><html lang="en"><meta charset="utf-8">',
            f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            _tag("title", self.title),
            f"<style>{CSS}</style>",
        ]
        self.write(PAGE, "\n".join([*head, *self.parts, "</html>\n"]).encode(errors="replace"))
        return self.folder / PAGE

    def write(self, name: str, content: bytes) -> None:
        try:
            (self.folder / name).write_bytes(content)
        except OSError as error:
            raise self._unwritable(error) from None

    def _unwritable(self, error: OSError) -> InputError:
        return InputError(f"cannot write to {self.folder}: {error.strerror}. Give another --out.")


def _cell(name: str, text: str) -> str:
    """A browser would break 1e-06 at its minus sign."""
    short = ' class="short"' * (max(map(len, text.split("\n"))) <= 14)
    return f"<{name}{short}>{escape(text)}</{name}>"


def _tag(name: str, text: str) -> str:
    return f"<{name}>{escape(text)}</{name}>"

"""A table, whose first row is its header, in each format. Every cell stays the text that it is."""

import html
import re
from collections.abc import Sequence

from cl_lightning.reporting.text import printable

Rows = Sequence[Sequence[str]]

_LATEX = {
    **{char: f"\\{char}" for char in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a line break, a bracket or star would be read as its option
    "*": "{*}",
    "±": r"$\pm$",
}
# An underscore inside a word emphasises nothing, and names are full of them.
_MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_])")


def markdown_table(rows: Rows) -> str:
    header, *body = ([_MARKDOWN_SPECIAL.sub(r"\\\g<0>", printable(cell)) for cell in row] for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *body])


def latex_text(text: str) -> str:
    return printable(text).translate(str.maketrans(_LATEX))


def latex_table(rows: Rows) -> str:
    """Needs the booktabs package."""
    header, *body = (" & ".join(map(latex_text, row)) + r" \\" for row in rows)
    start = rf"\begin{{tabular}}{{{'l' * len(rows[0])}}}"
    return "\n".join([start, r"\toprule", header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"])


def html_table(rows: Rows) -> str:
    def line(row: Sequence[str], tag: str) -> str:
        # A figure stays on one line with its deviation.
        texts = (html.escape(printable(cell)).replace(" ± ", "&nbsp;±&nbsp;") for cell in row)
        return f"<tr>{''.join(f'<{tag}>{text}</{tag}>' for text in texts)}</tr>"

    body = "\n".join(line(row, "td") for row in rows[1:])
    return f"<table>\n<thead>{line(rows[0], 'th')}</thead>\n<tbody>\n{body}\n</tbody>\n</table>"

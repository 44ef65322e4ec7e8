"""A table, whose first row is its header, as Markdown and LaTeX. Every cell stays the text that it is."""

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

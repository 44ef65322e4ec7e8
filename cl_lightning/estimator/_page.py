"""A classifier as one HTML page that needs no other file and runs no script."""

import base64
import io
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from typing import Any

import numpy as np
from PIL import Image

from cl_lightning.data.images import UnreadableImage, read_image
from cl_lightning.data.intake import counted
from cl_lightning.estimator._encoding import Images
from cl_lightning.estimator._fitted import Fitted
from cl_lightning.estimator._words import describe_revision, describe_update
from cl_lightning.ledger import LeaveOneOut, Revision
from cl_lightning.reporting.text import printable

PAGE_START = '<!doctype html><html lang="en"><meta name="generator" content="cl_lightning">'
"""By this a later save knows that it may replace the page, so it must never change."""

_HEAD = """<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.45 system-ui, sans-serif; margin: 2rem auto; padding: 0 1.5rem; max-width: 70rem;
  color: #1c2430; background: white; overflow-wrap: break-word }
h2 { margin-top: 2.5rem; border-bottom: 1px solid #c9d1dc }
h3 { font-size: 1em; margin: 1.5rem 0 .5rem }
table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums }
th, td { padding: .3rem .6rem; text-align: left; vertical-align: top; max-width: 40rem }
th { border-bottom: 1px solid #1c2430 }
tbody tr:nth-child(even) { background: #f2f5f9 }
.number { text-align: right; white-space: nowrap }
.scroll { overflow-x: auto }
.pair { display: grid; grid-template-columns: repeat(auto-fit, minmax(18rem, 1fr)); gap: 1.5rem }
.pair table { width: 100% }
.bar { display: inline-block; width: 7rem; height: .6rem; margin-left: .5rem; background: #dde3ec }
.bar span { display: block; height: 100%; background: #2f6db5 }
.aside { color: #566173 }
nav a { margin-right: 1rem }
summary { cursor: pointer; margin: .5rem .6rem }
</style>"""
_UPDATES, _LABELS, _REVISIONS, _EXAMPLES, _SUSPECTS = 200, 15, 100, 4, 30
_LONGEST_TEXT, _THUMBNAIL = 300, 64


class _Html(str):
    """Markup of ours. Every other value is escaped where it goes into the page."""


class _Number(_Html):
    """A cell that is set to the right."""


def page_of(name: str, fitted: Fitted, answers: LeaveOneOut) -> str:
    snapshot = fitted.snapshot
    size = f"{counted(len(snapshot), 'stored sample')} under {counted(len(snapshot.classes), 'label')}."
    reading = " ".join(f"{key.capitalize()}: {line}." for key, line in fitted.encoding.summary().items())
    sections = {
        "History": _history(fitted),
        "Accuracy by label": _labels(fitted, answers),
        "Revisions": _revisions(fitted),
        "Suspect labels": _suspects(fitted, answers),
    }
    parts = [
        f"{PAGE_START}{_HEAD}<title>{_text(name)}</title>\n<h1>{_text(name)}</h1>",
        f"<p>{size} {describe_accuracy(answers, len(snapshot))}</p>",
        f'<p class="aside">{_text(reading)}</p>',
        f"<nav>{' '.join(f'<a href=#s{place}>{title}</a>' for place, title in enumerate(sections))}</nav>",
    ]
    for place, (title, section) in enumerate(sections.items()):
        parts += [f'<h2 id="s{place}">{title}</h2>', *section]
    return "\n".join([*parts, "</html>\n"])


def describe_accuracy(answers: LeaveOneOut, stored: int) -> str:
    if len(set(answers.labels)) < 2:
        return "With fewer than two labels, there is no accuracy to estimate."
    part = f", on {len(answers.ids):,} of the samples" if len(answers.ids) < stored else ""
    return f"Leave-one-out accuracy: {100 * answers.accuracy:.1f}%{part}."


def _history(fitted: Fitted) -> Iterator[str]:
    history = fitted.snapshot.history
    rows = [
        [
            _Number(f"{update.number:d}"),
            _Number(_text(fitted.time_of(update.number))),
            describe_update(update) + (" Undone later." if update.undone else ""),
            _Html(", ".join(f'<a href="#r{number:d}">{number:d}</a>' for number in update.revisions)),
            _Number(f"{update.stored:,}"),
        ]
        for update in reversed(history[-_UPDATES:])
    ]
    yield _table(["Update", "Time (UTC)", "What happened", "Revisions", "Samples after it"], rows)
    if len(history) > _UPDATES:
        yield f"<p>These are the last {_UPDATES} updates. <code>cl-lightning history</code> lists all.</p>"


def _labels(fitted: Fitted, answers: LeaveOneOut) -> Iterator[str]:
    if len(fitted.classes) < 2:
        yield "<p>The model needs two labels first.</p>"
        return
    stored, checked = Counter(fitted.snapshot.labels), Counter(answers.labels)
    mistakes: dict[Any, Counter[Any]] = {label: Counter() for label in checked}
    for label, answer in zip(answers.labels, answers.predicted, strict=True):
        if answer != label:
            mistakes[label][answer] += 1
    accuracy = {label: 1 - mistakes[label].total() / count for label, count in checked.items()}
    rows = [
        [
            label,
            _Number(f"{stored[label]:,}"),
            _Number(f'{share:.1%}<span class="bar"><span style="width: {share:.0%}"></span></span>'),
            ", ".join(f"{answer} ({count:,})" for answer, count in mistakes[label].most_common(2)),
        ]
        for label, share in sorted(accuracy.items(), key=lambda item: (item[1], str(item[0])))
    ]
    header = ["Label", "Samples", "Accuracy", "Mistaken for"]
    yield "<p>Each sample is answered by the model trained on all the others. The weakest come first.</p>"
    yield _table(header, rows[:_LABELS])
    if rest := rows[_LABELS:]:
        yield f"<details><summary>{counted(len(rest), 'more label')}</summary>"
        yield f"{_table(header, rest)}</details>"


def _revisions(fitted: Fitted) -> Iterator[str]:
    revisions = fitted.snapshot.revisions
    if not revisions:
        yield "<p>None. A revision is found when new samples show that stored ones need another label.</p>"
        return
    notes = dict(zip(fitted.snapshot.ids, fitted.snapshot.notes, strict=True))
    for revision in reversed(revisions[-_REVISIONS:]):
        words = describe_revision(revision, fitted.snapshot)
        title = f"Revision {revision.number:d}, from update {revision.update:d}"
        yield f'<h3 id="r{revision.number:d}">{title}</h3>'
        yield f"<p>{_text(words)}.</p>"
        if revision.status in ("applied", "proposed"):
            yield f'<div class="pair">{"".join(_examples(fitted, revision, notes))}</div>'
    if len(revisions) > _REVISIONS:
        yield f"<p>These are the last {_REVISIONS}. <code>cl-lightning history</code> lists all.</p>"


def _examples(fitted: Fitted, revision: Revision, notes: dict[Any, str | None]) -> Iterator[str]:
    for title, ids in (
        ("Stored samples concerned", revision.ids),
        ("New samples that show it", revision.evidence),
    ):
        shown = [id for id in ids if id in notes][:_EXAMPLES]
        yield f"<div>{_table(['Id', title], [[id, _input(fitted, notes[id])] for id in shown])}</div>"


def _suspects(fitted: Fitted, answers: LeaveOneOut) -> Iterator[str]:
    found = answers.suspects(_SUSPECTS)
    if len(found.ids) == 0:
        yield "<p>None. Every stored label agrees with the other samples.</p>"
        return
    columns = (found.ids, found.notes, found.labels, found.predicted, found.confidence)
    rows = [
        [id, _input(fitted, note), label, answer, _Number(f"{probability:.0%}")]
        for id, note, label, answer, probability in zip(*columns, strict=True)
    ]
    yield "<p>The other samples contradict these labels. To correct one, learn it again under its id.</p>"
    yield _table(["Id", "Sample", "Stored label", "Suggested label", "Probability"], rows)


def _input(fitted: Fitted, note: str | None) -> str:
    """A sample's text, or its picture if the file is still there."""
    if note and isinstance(fitted.encoding, Images):
        pixels = read_image(note, (3, _THUMBNAIL, _THUMBNAIL), fitted.encoding.backbone["white"])
        if not isinstance(pixels, UnreadableImage):
            Image.fromarray(np.moveaxis(pixels, 0, 2)).save(png := io.BytesIO(), "PNG")
            data = base64.b64encode(png.getvalue()).decode()
            return _Html(f'<img alt="{_text(note)}" src="data:image/png;base64,{data}">')
    text = " ".join((note or "").split())
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}..."


def _table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    rows = list(rows)
    styles = [
        ' class="number"' if rows and isinstance(rows[0][place], _Number) else ""
        for place in range(len(header))
    ]

    def line(tag: str, cells: Sequence[Any]) -> str:
        pairs = zip(styles, cells, strict=True)
        return f"<tr>{''.join(f'<{tag}{style}>{_text(cell)}</{tag}>' for style, cell in pairs)}</tr>\n"

    body = "".join(line("td", row) for row in rows)
    return (
        f'<div class="scroll"><table><thead>{line("th", header)}</thead><tbody>{body}</tbody></table></div>'
    )


def _text(value: Any) -> str:
    return value if isinstance(value, _Html) else escape(printable(value))

"""The morning brief as values, and as HTML and plain text."""

from collections.abc import Iterator
from html import escape

from msgspec import Struct

from opencli_nb.render.html import ROOT_CLASSES, stylesheet
from opencli_nb.render.markdown import markdown_html
from opencli_nb.text import one_line, shortened, without_controls

LONGEST_LINE = 240


class Item(Struct, kw_only=True):
    title: str
    place: str = ""  # a project or a department
    fact: str = ""  # short: an age, a count or a sum
    text: str = ""
    details: list[str] = []
    in_full: bool = False  # else `text` is cut to a line

    @property
    def shown_text(self) -> str:
        return one_line(self.text) if self.in_full else _line(self.text)


class Section(Struct, kw_only=True):
    heading: str
    items: list[Item]
    more: int = 0  # items that there is no room for
    note: str = ""
    urgent: bool = False

    @property
    def footnote(self) -> str:
        return f"And {self.more:,} more. {self.note}".strip() if self.more else self.note


class Page(Struct, kw_only=True):
    title: str
    period: str
    figures: list[tuple[str, str]]  # a value and what it counts
    sections: list[Section]
    summary: str = ""  # Markdown, by an agent
    summary_note: str = ""


_DOCUMENT = """<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width,initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="color-scheme" content="light dark"><meta name="generator" content="opencli-nb">
<title>{title}</title></head>
<body style="max-width:56rem;margin:auto;padding:2rem 1rem;background:light-dark(#fff,#1c1c1c)">
{body}</body></html>
"""


def brief_html(page: Page) -> str:
    """A fragment with no script, for a cell or a panel."""
    figures = "".join(
        f"<div><b>{escape(value)}</b> {_soft(label)}</div>" for value, label in page.figures
    )
    parts = [
        f'<div class="ocb-title" role="heading" aria-level="2">{escape(page.title)}</div>',
        _soft(page.period, "div"),
        f'<div class="ocb-figures">{figures}</div>',
    ]
    if page.summary or page.summary_note:
        summary = f'<div class="oc-prose">{markdown_html(page.summary)}</div>'
        parts += [_heading("Summary"), summary, _soft(page.summary_note, "div")]
    parts += map(_section, page.sections)
    style = stylesheet() + stylesheet("brief")
    return f'<style>{style}</style><div class="{ROOT_CLASSES} ocb">{"".join(parts)}</div>'


def brief_document(page: Page) -> str:
    return _DOCUMENT.format(title=escape(page.title), body=brief_html(page))


def brief_text(page: Page) -> str:
    return without_controls("\n".join(_lines(page)))


def _lines(page: Page) -> Iterator[str]:
    yield from (page.title, page.period, ", ".join(" ".join(figure) for figure in page.figures))
    if page.summary or page.summary_note:
        yield from ("", "Summary", *filter(None, [page.summary, page.summary_note]))
    for section in page.sections:
        yield from ("", section.heading)
        for item in section.items:
            yield "  " + " · ".join(filter(None, [_line(item.title), item.place, item.fact]))
            if item.text:
                yield f"    {item.shown_text}"
            yield from (f"    - {_line(detail)}" for detail in item.details)
        if section.footnote:
            yield f"  {section.footnote}"


def _section(section: Section) -> str:
    body = _heading(section.heading) + "".join(map(_item, section.items))
    urgent = ' class="ocb-urgent"' if section.urgent else ""
    return f"<div{urgent}>{body}{_soft(section.footnote, 'div')}</div>"


def _item(item: Item) -> str:
    title = f"<b>{escape(_line(item.title))}</b>"
    fact = f'<span class="ocb-soft ocb-fact">{escape(item.fact)}</span>'
    line = f'<div class="ocb-line">{title} {_soft(item.place)} {fact}</div>'
    details = "".join(f"<li>{escape(_line(detail))}</li>" for detail in item.details)
    listed = f'<ul class="ocb-soft">{details}</ul>' if details else ""
    return f'<div class="ocb-item">{line}<div>{escape(item.shown_text)}</div>{listed}</div>'


def _line(text: str) -> str:
    return shortened(one_line(text), LONGEST_LINE)


def _heading(text: str) -> str:
    return f'<div class="ocb-heading" role="heading" aria-level="3">{escape(text)}</div>'


def _soft(text: str, tag: str = "span") -> str:
    return f'<{tag} class="ocb-soft">{escape(text)}</{tag}>' if text else ""

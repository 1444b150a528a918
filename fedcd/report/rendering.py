"""Fill the templates in templates/, with every value escaped.

Each file's name ends in `.md`, after its real type, because a Flower app bundle leaves out HTML,
CSS and SVG files. Templates are named here without that ending.
"""

import re
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template

from fedcd.report.wording import by_site, decimal, p_value, percent
from fedcd.study.text import counted

UNSAFE = r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
"""The characters that XML forbids, and those that would reorder the text around them."""


class _Templates(Environment):
    def join_path(self, template: str, parent: str) -> str:
        return f"{template}.md"

    def named(self, template: str) -> Template:
        return self.get_template(self.join_path(template, ""))


_TEMPLATES = _Templates(
    loader=FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters |= {
    function.__name__: function for function in (by_site, counted, decimal, p_value, percent)
}
_TEMPLATES.filters["number"] = "{:,}".format


def render(template: str, **values: object) -> str:
    return re.sub(UNSAFE, "\N{REPLACEMENT CHARACTER}", _TEMPLATES.named(template).render(values))

"""report.html: one page with no script and no reference to anything outside it."""

import re
from functools import cache
from typing import TYPE_CHECKING

from jinja2 import DictLoader, Environment, StrictUndefined, Template
from markupsafe import Markup

from fedcd.core.text import counted
from fedcd.report.page import content, methods, validation
from fedcd.report.page.style import STYLE
from fedcd.report.page.template import TEMPLATES
from fedcd.report.page.wording import by_site, percent
from fedcd.report.picture import UNSAFE

if TYPE_CHECKING:
    from fedcd.report.result import Result


@cache
def _template() -> Template:
    environment = Environment(
        loader=DictLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"counted": counted, "percent": percent, "number": "{:,}".format}
    return environment.get_template("page")


def page(result: "Result", picture: bytes) -> bytes:
    """The report of `result`, around the SVG of its graph."""
    text = _template().render(
        result=result,
        style=Markup(STYLE),
        by_site=by_site,
        rows=sum(result.sites.values()),
        picture=content.Picture.of(picture),
        levels=content.readable_levels(result),
        links=content.links(result),
        averaged=content.averaged(result),
        holes=content.holes(result),
        causes=content.causes(result),
        tables=content.tables(result),
        equations=content.equations(result),
        grid=validation.grid(result),
        roc=validation.roc(result),
        alone=validation.single_sources(result),
        methods=methods.paragraphs(result),
        assumptions=methods.assumptions(result),
        settings=methods.settings(result),
        knowledge=methods.knowledge(result),
        glossary=methods.glossary(result),
        references=methods.references(result),
    )
    return "\n".join(re.sub(UNSAFE, "\ufffd", line) for line in text.split("\n")).encode()

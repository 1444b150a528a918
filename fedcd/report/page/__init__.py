"""report.html: one page with no script and no reference to anything outside it."""

from fedcd.methods.registry import method
from fedcd.model.record import Record
from fedcd.report.page import content, methods, validation
from fedcd.report.rendering import render


def page(result: Record, picture: bytes) -> bytes:
    """The report of `result`, around the SVG of its graph."""
    return render(
        "page.html",
        result=result,
        method=method(result.settings["strategy"]),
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
    ).encode()

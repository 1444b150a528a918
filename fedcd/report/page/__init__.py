"""report.html: one page with no script and no reference to anything outside it."""

from fedcd.discovery.registry import method
from fedcd.model.edge import ARROW_CONFIDENCE
from fedcd.model.result import Result
from fedcd.report.figures import flow_diagram
from fedcd.report.page import content, methods, validation
from fedcd.report.rendering import render


def page(result: Result, picture: bytes) -> bytes:
    """The report of `result`, around the SVG of its graph."""
    time_order = [notice for notice in result.notice_details if notice.code == "no-time-order"]
    links = content.links(result)
    return render(
        "page.html",
        result=result,
        flow=result.flow and flow_diagram(result.flow),
        method=method(result.settings["strategy"]),
        time_order="".join(notice.text for notice in time_order),
        notices=[str(notice) for notice in result.notice_details if notice not in time_order],
        assessed=any(edge.confidence is not None for edge in result.edges),
        linked=any(edge.link is not None for edge in result.edges),
        sized=any(edge.size is not None for edge in result.edges),
        sure=ARROW_CONFIDENCE,
        picture=content.Picture.of(picture).with_links(),
        levels=content.readable_levels(result),
        links=links,
        neighbours=content.neighbours(result, links),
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

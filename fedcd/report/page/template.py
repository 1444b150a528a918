"""The Jinja templates of the report. They are Python, as a Flower app bundles no other file."""

from fedcd.report.page.template_data import DATA, MODEL
from fedcd.report.page.template_validation import VALIDATION

_PARTS = """
{% macro figure(picture, key) %}
<figure>
  {% if picture.wide %}
  <input type="checkbox" id="zoom-{{ key }}">
  <label for="zoom-{{ key }}">Show at full size, and scroll</label>
  {% endif %}
  <div class="frame">{{ picture.svg }}</div>
  <figcaption>{{ caller() }}</figcaption>
</figure>
{% endmacro %}

{% macro link(edge) -%}
<bdi>{{ edge.source }}</bdi> <span class="arrow{{ '' if edge.settled else ' amber' }}">
{{- '→' if edge.settled else '—' }}</span> <bdi>{{ edge.target }}</bdi>
{%- endmacro %}

{% macro bar(share, weak=false) -%}
<span class="bar{{ ' weak' if weak }}"><i style="width:{{ (100 * share)|round(1) }}%"></i></span>
{%- endmacro %}
"""

_PAGE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>Causal graph of {{ result.variables|length|counted('variable') }}
 at {{ result.sites|length|counted('site') }}</title>
<style>{{ style }}</style>
</head>
<body>
{% set unsettled = result.edges|rejectattr('settled')|list|length %}
<header>
  <h1>A causal graph from {{ result.sites|length|counted('site') }}</h1>
  <p class="quiet">What was found, how far to trust it, and how it was done.
    This page holds no patient's record.</p>
  <div class="figures">
    <div><b>{{ rows|number }}</b>records</div>
    <div><b>{{ result.variables|length|number }}</b>variables</div>
    <div><b>{{ result.edges|length|number }}</b>links</div>
    <div><b>{{ unsettled|number }}</b>with an unsettled direction</div>
    {% if grid and grid.own and grid.own.auc is defined %}
    <div><b>{{ grid.own.auc.outside_text }}</b>held-out AUC for {{ result.validation.target }}</div>
    {% endif %}
  </div>
</header>
<nav><div>
  <a href="#graph">Graph</a>
  {% if result.notices %}<a href="#warnings">Warnings ({{ result.notices|length }})</a>{% endif %}
  <a href="#links">Links</a>
  <a href="#sites">Sites</a>
  <a href="#missingness">Missing values</a>
  <a href="#validation">Validation</a>
  <a href="#model">Model</a>
  <a href="#methods">Methods</a>
</div></nav>
<main>
{% include "graph" %}
{% include "data" %}
{% include "validation" %}
{% include "model" %}
{% include "methods" %}
</main>
</body>
</html>
"""

_GRAPH = """{% from "parts" import figure, link, bar %}
<section id="graph">
<h2>The graph</h2>
<p>An arrow from A to B says that A may be a direct cause of B: the two stay associated when B's
  other causes are taken into account. A dashed line is a link whose direction the data leave open.
  These are hypotheses from observational data, and rest on <a href="#assumptions">assumptions</a>.
</p>
{% call figure(picture, "graph") %}
  {% if result.tiers %}
  Tiers run from top to bottom. They are prior knowledge: no arrow may point to an earlier tier.
  {% endif %}
  {% if result.bootstrap %}
  A thicker line came back in more of the {{ result.bootstrap.replicates|counted('resample') }}.
  It does not mean a larger effect.
  {% endif %}
  Point at a line to trace it. The same picture is in graph.svg and graph.png.
{% endcall %}
</section>

{% if result.notices %}
<section id="warnings">
<h2>Warnings and notes</h2>
{% if result.shifts %}
<div class="warning"><p><b>The sites differ in case mix.</b>
  {{ result.shifts|length|counted('variable') }}
  {{ 'differs' if result.shifts|length == 1 else 'differ' }} sharply between them.
  {% if result.study.site_variable is defined %}
  The variable {{ result.study.site_variable }} is there to account for that.
  {% else %}
  A link between two such variables may reflect the site and not a cause.
  {% endif %}
  <a href="#sites">See which.</a></p></div>
{% endif %}
<ul>
  {% for notice in result.notices[:12] %}<li>{{ notice }}</li>{% endfor %}
</ul>
{% if result.notices[12:] %}
<details><summary>{{ result.notices[12:]|length|counted('more note') }}</summary>
  <ul>{% for notice in result.notices[12:] %}<li>{{ notice }}</li>{% endfor %}</ul>
</details>
{% endif %}
</section>
{% endif %}

<section id="links">
<h2>How far to trust each link</h2>
{% set tested = result.validation and result.validation.edges %}
{% if not links %}
<p>No link was found. With few records, that says little about the variables themselves.</p>
{% elif result.bootstrap %}
<p>Every site resampled its records {{ result.bootstrap.replicates|counted('time') }}, and the
  graph was learned again each time. <b>Strength</b> is the share of those graphs that have the
  link. <b>This way</b> is the share of them in which it points from left to right, where 50%
  means no preference. Treat a link with a strength of 50% or less as doubtful.</p>
{% else %}
<p>This run did not measure the strength of the links. With <code>--bootstrap 100</code>, each gets
  the share of resamples in which it comes back.</p>
{% endif %}
{% if tested %}
<p><b>Folds</b> counts the training sets of the cross-validation in which the link was found.
  <b>p</b> tests it on all records, and flatters it, as the same records chose it. <b>Held out</b>
  is 1 minus p on the records that were set aside, averaged over the folds. A link that is not
  there scores about 50%.</p>
{% endif %}
{% if links|length > 20 and not result.bootstrap and not tested %}
<ul class="columns">
  {% for row in links %}
  <li>{{ link(row.edge) }}{% if row.shifted %} <span class="tag">case mix</span>{% endif %}</li>
  {% endfor %}
</ul>
{% elif links %}
<div class="scroll{{ ' long' if links|length > 40 }}">
<table{{ ' class=full' if result.bootstrap and tested }}>
<thead><tr><th>Link</th><th>Direction from</th>
  {% if result.bootstrap %}<th class="right">Strength</th><th class="right">This way</th>{% endif %}
  {% if tested %}
  <th class="right">Folds</th><th class="right">p</th><th class="right">Held out</th>
  {% endif %}
</tr></thead>
<tbody>
{% for row in links %}
<tr><th>{{ link(row.edge) }}{% if row.shifted %} <span class="tag">case mix</span>{% endif %}</th>
  <td{{ '' if row.basis else ' class=amber' }}>{{ row.basis or 'not settled' }}
    {{- ' (required link)' if row.required }}</td>
  {% if result.bootstrap %}
  <td class="right">{{ row.edge.strength|percent }}
    {{- bar(row.edge.strength, row.edge.strength <= result.bootstrap.threshold) }}</td>
  <td class="right{{ ' amber' if row.edge.direction <= 0.5 }}">
    {{- row.edge.direction|percent if row.edge.strength else none|percent }}</td>
  {% endif %}
  {% if tested %}
  <td class="right">{{ row.test.folds }} of {{ result.validation.folds }}</td>
  <td class="right">{{ row.test.p_value }}</td>
  <td class="right">{{ row.test.confidence_out|percent }}</td>
  {% endif %}
</tr>
{% endfor %}
</tbody></table></div>
{% endif %}
{% if links|selectattr('shifted')|first is defined %}
<p class="quiet"><span class="tag">case mix</span> Both variables differ sharply between the sites,
  which alone can make them look linked.</p>
{% endif %}
{% if averaged %}
<h3>The averaged graph</h3>
<p>It keeps the links that more than half of the resamples have, and has
  {{ averaged.edges|length|counted('link') }}.
  {% if not averaged.gained and not averaged.lost %}They are those of the graph above.{% endif %}
</p>
{% for title, edges in (("It adds", averaged.gained), ("It drops", averaged.lost)) if edges %}
<p><b>{{ title }} {{ edges|length|counted('link') }}:</b></p>
<ul class="columns">
  {% for edge in edges %}<li>{{ link(edge) }} ({{ edge.strength|percent }})</li>{% endfor %}
</ul>
{% endfor %}
{% if averaged.picture %}
<details><summary>Its picture</summary>
{% call figure(averaged.picture, "averaged") %}Its links are in averaged-edges.csv.{% endcall %}
</details>
{% endif %}
{% endif %}
</section>
"""

_METHODS = """
<section id="methods">
<h2>For a methods section</h2>
<div class="prose">{% for paragraph in methods %}<p>{{ paragraph }}</p>{% endfor %}</div>
{% if references %}
<ol class="quiet">{% for reference in references %}<li>{{ reference }}</li>{% endfor %}</ol>
{% endif %}
<h3 id="assumptions">Assumptions</h3>
<p>An arrow can be read as a cause only as far as these hold. The data cannot confirm them.</p>
<dl>{% for name, text in assumptions %}<dt>{{ name }}</dt><dd>{{ text }}</dd>{% endfor %}</dl>
{% if knowledge %}
<h3>Prior knowledge</h3>
<dl>{% for name, text in knowledge %}<dt>{{ name }}</dt><dd>{{ text }}</dd>{% endfor %}</dl>
{% endif %}
<div class="beside">
{% set cost = (
  ("rounds of learning", result.rounds|number), ("rounds in all", result.total_rounds|number),
  ("seconds of learning", "%.2f"|format(result.seconds)),
  ("bytes to the sites", result.bytes_to_sites|number),
  ("bytes from the sites", result.bytes_from_sites|number)) %}
{% for title, lines in (
  ("Settings", settings), ("Versions", result.versions.items()), ("Cost", cost)) %}
<div><h3>{{ title }}</h3><table><tbody>
  {% for name, value in lines %}<tr><td>{{ name }}</td><th>{{ value }}</th></tr>{% endfor %}
</tbody></table></div>
{% endfor %}
</div>
<h3>Variables</h3>
<details><summary>The levels of all {{ result.variables|length|counted('variable') }}</summary>
<dl>{% for name in result.variables %}
  <dt>{{ name }}</dt>
  <dd>{{ levels[name]|join(' · ') or ('numeric' if result.equations else 'no values') }}</dd>
{% endfor %}</dl>
</details>
</section>
"""

TEMPLATES = {
    "parts": _PARTS,
    "page": _PAGE,
    "graph": _GRAPH,
    "data": DATA,
    "validation": VALIDATION,
    "model": MODEL,
    "methods": _METHODS,
}

"""The templates for the sites, their missing values and the fitted model."""

DATA = """{% from "parts" import bar %}
<section id="sites">
<h2>The sites</h2>
{% set largest = result.sites.values()|max %}
<div class="scroll{{ ' long' if result.sites|length > 25 }}"><table>
<thead><tr><th>Site</th><th class="right">Records</th><th class="right">Share</th></tr></thead>
<tbody>
{% for site, size in by_site(result.sites).items() %}
<tr><th>{{ site }}</th><td class="right">{{ size|number }}</td>
  <td class="right">{{ (size / rows)|percent }}{{ bar(size / largest) }}</td></tr>
{% endfor %}
</tbody></table></div>
{% if result.sites|length > 1 %}
<h3>Differences in case mix</h3>
{% if result.shifts is none %}
<p>The sites' policies did not allow a comparison.</p>
{% elif not result.shifts %}
<p>Of the variables that could be compared, none differs sharply between the sites.</p>
{% else %}
{% set named = result.shifts|selectattr('outlier')|list %}
<p>These variables differ sharply between sites. The size of the difference is Cohen's w, of which
  0.3 counts as medium and 0.5 as large.</p>
<div class="scroll{{ ' long' if result.shifts|length > 30 }}"><table>
<thead><tr><th>Variable</th><th class="right">Difference</th>
  {% if named %}
  <th>Stands out</th><th>In the level</th><th class="right">There</th>
  <th class="right">Elsewhere</th>
  {% endif %}
</tr></thead>
<tbody>
{% for shift in result.shifts %}
<tr><th>{{ shift.variable }}</th>
  <td class="right">{{ "%.2f"|format(shift.effect) }}{{ bar([shift.effect, 1]|min) }}</td>
  {% if shift.outlier %}
  <td>{{ shift.outlier.site }}</td>
  <td>{{ levels[shift.variable][result.levels[shift.variable].index(shift.outlier.level)] }}</td>
  <td class="right">{{ shift.outlier.share|percent }}</td>
  <td class="right">{{ shift.outlier.elsewhere|percent }}</td>
  {% elif named %}<td colspan="4"></td>{% endif %}
</tr>
{% endfor %}
</tbody></table></div>
{% endif %}
{% endif %}
</section>

<section id="missingness">
<h2>Missing values</h2>
{% if not holes %}
<p>The sites' policies keep their numbers of missing values out of the report.</p>
{% elif not holes.rows %}
<p>No value is missing at any site.</p>
{% else %}
<p>The share of records that lack each variable. Darker means more.
  {% if holes.sites|length < result.sites|length %}
  {{ 'Some' if holes.sites else 'The' }} sites' policies keep their own figures out of the report.
  {% endif %}
  {% if holes.withheld %}A dash stands for a number that a site's policy withholds.{% endif %}
</p>
<div class="scroll{{ ' long' if holes.rows|length > 40 }}">
<table class="heat{{ ' many' if holes.sites|length > 8 }}">
<thead><tr><th>Variable</th><th class="gap"><span>All sites</span></th>
  {% for site in holes.sites %}<th><span>{{ site }}</span></th>{% endfor %}
</tr></thead>
<tbody>
{% for name, shares in holes.rows %}
<tr><th>{{ name }}</th>
{%- for share in shares -%}
  <td class="{{ 'gap ' if loop.first }}{{ 'none' if not share }}"
  {%- if share %} style="background:rgb(88 158 214/{{ (14 + 86 * share)|int }}%)"{% endif -%}
  >{{ share|percent }}</td>
{%- endfor %}</tr>
{% endfor %}
</tbody></table></div>
{% if holes.more %}<p>result.json has {{ holes.more|counted('more variable') }}.</p>{% endif %}
{% if holes.complete %}
<p class="quiet">Never missing: {{ holes.complete|join(', ') }}.</p>
{% endif %}
{% endif %}
{% if not holes or holes.rows %}
<h3>Why they are missing</h3>
{% if causes and causes.rows %}
<p>Each site tested whether the absence of a value depends on its other variables, and weighted its
  records to make up for that. Where nothing is listed, it found no such dependence.
  {% if causes.sites < result.sites|length %}
  The policies of only {{ causes.sites|counted('site') }} allow showing this.
  {% endif %}
</p>
<div class="scroll{{ ' long' if causes.lines > 30 }}"><table>
<thead><tr><th>Whether this is missing</th><th>depends on</th><th>at</th></tr></thead>
<tbody>
{% for name, findings in causes.rows %}
{% for reasons, sites in findings %}
<tr>{% if loop.first %}<th rowspan="{{ findings|length }}">{{ name }}</th>{% endif %}
  <td>{{ reasons|join(', ') }}</td><td>{{ sites|join(', ') }}</td></tr>
{% endfor %}
{% endfor %}
</tbody></table></div>
{% elif causes %}
<p>No site that may show it found that a missing value depends on its other variables.</p>
{% elif result.settings.strategy == "fed-lim" %}
<p>Each site weighted its records by its own model of the missing values, which stays there.</p>
{% elif result.settings.strategy in ("fed-hc-pw", "lim") %}
<p>The strategy {{ result.settings.strategy }} does not look for causes of missingness.</p>
{% else %}
<p>Each site learned the causes for itself. The sites' policies keep them out of the report.</p>
{% endif %}
{% endif %}
</section>
"""

MODEL = """
<section id="model">
<h2>What the model predicts</h2>
{% if tables %}
<p>The probability of each level of a variable, given its direct causes in the graph. Each line adds
  up to 100%. A line that few records support is uncertain, and one that none supports is even.
  <code>fedcd query</code> combines the tables to answer other questions.</p>
{% if tables|length > 25 %}<details><summary>All {{ tables|length }} tables</summary>{% endif %}
{% for table in tables %}
<details{{ ' open' if result.validation and table.name == result.validation.target }}>
<summary><b>{{ table.name }}</b>
  {% if table.parents %}given {{ table.parents|join(', ') }}{% endif %}
  <span class="quiet">· {{ table.rows|counted('record') }}</span></summary>
{% if table.lines %}
<div class="scroll"><table>
<thead><tr>{% for parent in table.parents %}<th>{{ parent }}</th>{% endfor %}
  {% for level in table.levels %}<th class="chance">{{ level }}</th>{% endfor %}
</tr></thead>
<tbody>
{% for given, chances in table.lines %}
<tr>{% for level in given %}<td>{{ level }}</td>{% endfor %}
{%- for chance in chances -%}
  <td class="chance" style="background:rgb(31 96 150/{{ (40 * chance)|int }}%)">
  {{- chance|percent }}</td>
{%- endfor %}</tr>
{% endfor %}
</tbody></table></div>
{% else %}
<p>This table is too long to show here. It is in result.json.</p>
{% endif %}
</details>
{% endfor %}
{% if tables|length > 25 %}</details>{% endif %}
{% elif equations %}
<p>Each variable as a function of its direct causes, in its own units. A term in square brackets is
  1 where it holds and 0 elsewhere.</p>
<dl>{% for left, right in equations %}<dt>{{ left }}</dt><dd>{{ right }}</dd>{% endfor %}</dl>
{% else %}
<p>This result has no fitted model. The notes above say why.</p>
{% endif %}
</section>
"""

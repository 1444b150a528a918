"""The template for the validation, with its plots as inline SVG."""

VALIDATION = """{% from "parts" import figure, link %}
<section id="validation">
<h2>Validation</h2>
{% if result.validation is none %}
<p>This run was not cross-validated. <code>fedcd validate</code> tests the graph on records that it
  has not seen, and compares it with the graphs of other settings and of single sites.</p>
{% elif not grid %}
<p>The sites' policies allow none of the settings that were to be validated.</p>
{% else %}
<p>Each site split its records into {{ result.validation.folds }} parts. The model was learned
  again without one part, and then tested on that part, for each part in turn. The held-out figures
  are the ones to trust. A wide gap to the training figures is a sign of overfitting.</p>

{% if roc %}
<h3>Predicting {{ result.validation.target }}</h3>
<div class="beside">
<svg viewBox="-52 -12 372 360" width="372" role="img" aria-label="Held-out ROC curve">
  {% for step in range(0, 101, 25) %}
  <line class="grid" x1="{{ 3 * step }}" x2="{{ 3 * step }}" y2="300"/>
  <line class="grid" y1="{{ 3 * step }}" y2="{{ 3 * step }}" x2="300"/>
  <text class="tick" x="{{ 3 * step }}" y="317">{{ step }}%</text>
  <text class="tick" x="-19" y="{{ 304 - 3 * step }}">{{ step }}%</text>
  {% endfor %}
  <text class="tick" x="150" y="338">False alarms (1 minus specificity)</text>
  <text class="tick" transform="translate(-42 150) rotate(-90)">Cases found (sensitivity)</text>
  <line class="join" y1="300" x2="300"/>
  {% for curve in roc %}
  <polyline points="{{ curve.points }}" transform="scale(3)" fill="none"
    stroke="{{ curve.colour }}" stroke-width="0.8" stroke-linejoin="round"/>
  {% endfor %}
</svg>
<div class="text">
  <p>The model predicted {{ result.validation.target }} for each held-out record from all else that
    was recorded in it, <b>including what is measured later</b>. The area under the curve (AUC) is
    the chance that a patient with the outcome gets a higher risk than one without. Guessing scores
    0.5.</p>
  <table><thead><tr><th>Outcome</th><th class="right">Held-out AUC</th></tr></thead><tbody>
  {% for curve in roc %}
  <tr><th><span class="key" style="background:{{ curve.colour }}"></span>{{ curve.level }}</th>
    <td class="right">{{ curve.auc }}</td></tr>
  {% endfor %}
  </tbody></table>
  <p class="quiet">The held-out records come from the same sites. At a new site the model may do
    worse.</p>
</div>
</div>
{% elif not result.validation.target %}
<p>No variable was named to predict. <code>--target NAME</code> adds its AUC.</p>
{% endif %}

<h3>The settings compared</h3>
<p>Further right is better in every plot. <b>Likelihood</b> is how well each variable is predicted
  from its direct causes. <b>Edge confidence</b> is 1 minus the mean p-value of the links, which
  favours graphs with few of them.</p>
<figure>
<div class="scroll"><table class="forest full">
<thead>
<tr><th colspan="4"></th>
  {% for panel in grid.panels %}<th class="title">{{ panel.title }}</th><th></th>{% endfor %}
</tr>
<tr><th>Strategy</th><th>Score</th><th>Mixture</th><th class="right">Links</th>
  {% for panel in grid.panels %}
  <th class="plot"><svg>
    {% for at, text in panel.ticks %}
    <text class="tick" x="{{ at }}%" y="16">{{ text }}</text>
    {% endfor %}
  </svg></th><th class="right">Held out</th>
  {% endfor %}
</tr>
</thead>
<tbody>
{% for row in grid.rows %}
<tr{{ ' class=own' if row.own }}><td>{{ row.strategy }}</td><td>{{ row.score }}</td>
  <td>{{ row.mixture or '' }}</td><td class="right">{{ "%.1f"|format(row.edges) }}</td>
  {% for mark in row.marks %}
  <td class="plot"><svg role="img">
    <title>Training {{ mark.inside_text }}, held out {{ mark.outside_text }}</title>
    {% for at, _ in mark.ticks %}
    <line class="grid" x1="{{ at }}%" x2="{{ at }}%" y2="23"/>
    {% endfor %}
    {% if mark.outside %}
    {% set low, middle, high = mark.outside %}
    {% if mark.inside is not none %}
    <line class="join" x1="{{ middle }}%" x2="{{ mark.inside }}%" y1="12" y2="12"/>
    {% endif %}
    <line class="error" x1="{{ low }}%" x2="{{ high }}%" y1="12" y2="12"/>
    {% endif %}
    {% if mark.inside is not none %}
    <circle class="in" cx="{{ mark.inside }}%" cy="12" r="3.5"/>
    {% endif %}
    {% if mark.outside %}<circle class="out" cx="{{ mark.outside[1] }}%" cy="12" r="4"/>{% endif %}
  </svg></td><td class="right">{{ mark.outside_text }}</td>
  {% endfor %}
</tr>
{% endfor %}
</tbody></table></div>
<figcaption>● Held out, with one standard error over the folds. ○ Training.
  {% if grid.own %}The shaded row has the settings of the graph on this page.{% endif %}
  {% if grid.rows|length > 1 %}
  The best held-out fit comes first. Its figures are a little too good, as it was picked from many.
  {% endif %}
  Every fold is in cross-validation.csv.</figcaption>
</figure>
<details><summary>What the names of the settings mean</summary>
<dl>{% for name, text in glossary %}<dt>{{ name }}</dt><dd>{{ text }}</dd>{% endfor %}</dl>
</details>

{% if alone %}
<h3>What each site finds alone</h3>
<p>The same search, on one site's records. A small site finds few links for lack of records, so an
  empty cell is no evidence against a link.
  {% if alone.unseen %}
  Of the {{ result.edges|length|counted('link') }}, {{ alone.unseen }} appeared at no single site.
  {% endif %}
</p>
<div class="scroll{{ ' long' if alone.rows|length > 40 }}">
<table class="heat{{ ' many' if alone.sites|length > 8 }}">
<thead><tr><th>Link</th>
  {% for site in alone.sites %}<th><span>{{ site.name }}</span></th>{% endfor %}
</tr></thead>
<tbody>
{% for edge, found in alone.rows %}
<tr><th>{{ link(edge) }}</th>
{%- for own in found -%}
  <td class="{{ 'found' if own else 'none' }}">{{ '●' if own }}</td>
{%- endfor %}</tr>
{% endfor %}
<tr><th class="quiet">Other links</th>
  {% for site in alone.sites %}<td>{{ site.other }}</td>{% endfor %}
</tr>
</tbody></table></div>
{% for site in alone.sites %}
{% set summary %}
<b>{{ site.name }}</b> alone finds {{ site.shared }} of the
{{ result.edges|length|counted('link') }}, and {{ site.other|counted('other') }}
{%- endset %}
{% if site.picture %}
<details><summary>{{ summary }}</summary>
{% call figure(site.picture, loop.index) %}
  From {{ result.sites[site.name]|counted('record') }}.
{% endcall %}
</details>
{% else %}
<p>{{ summary }}.</p>
{% endif %}
{% endfor %}
{% endif %}
{% endif %}
</section>
"""

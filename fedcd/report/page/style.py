"""The style sheet of the report. It is Python, as a Flower app bundles no other kind of file."""

STYLE = """
:root { --ink: #1f2d3a; --muted: #5b6773; --line: #dde3e8; --band: #f4f6f8; --blue: #1f6096;
  --pale: #e4eef7; --amber: #a85409; color-scheme: light; }
* { box-sizing: border-box; print-color-adjust: exact; }
body { margin: 0; background: #fff; color: var(--ink); overflow-wrap: break-word;
  font: 16px/1.55 system-ui, "Segoe UI", Helvetica, Arial, sans-serif; }
header, main, nav div { max-width: 1080px; margin: 0 auto; padding: 0 28px; }
header { padding-top: 44px; }
main { padding-bottom: 70px; }
h1, h2, .prose { font-family: Georgia, "Times New Roman", serif; }
h1 { font-size: 2.3rem; line-height: 1.2; font-weight: normal; margin: 0 0 6px; }
h2 { font-size: 1.65rem; font-weight: normal; margin: 0 0 8px; }
h3 { font-size: 1.05rem; margin: 32px 0 4px; }
section { padding-top: 60px; }
p, ul, ol { max-width: 76ch; margin: 8px 0 14px; }
ul, ol { padding-left: 22px; }
li { margin-bottom: 6px; }
code { font-size: .88em; background: var(--band); padding: 1px 5px; border-radius: 4px; }
.quiet, figcaption { color: var(--muted); font-size: .9rem; }
.amber { color: var(--amber); }
.figures { display: flex; flex-wrap: wrap; gap: 12px 44px; margin: 24px 0 28px; }
.figures div { color: var(--muted); font-size: .9rem; max-width: 16em; }
.figures b { display: block; color: var(--ink); font-size: 1.75rem; line-height: 1.2;
  font-weight: 600; }
nav { position: sticky; top: 0; z-index: 3; background: #fff; border-block: 1px solid var(--line); }
nav div { display: flex; gap: 26px; overflow-x: auto; white-space: nowrap; }
nav a { padding: 9px 0; font-size: .92rem; text-decoration: none; }
a { color: var(--blue); }
.warning { border-left: 4px solid #d2741a; background: #fdf5ea; padding: 12px 18px;
  margin: 14px 0; border-radius: 0 6px 6px 0; }
.warning p { margin: 0; max-width: none; }
figure { margin: 18px 0; }
figcaption { margin-top: 8px; max-width: 90ch; }
.frame { border: 1px solid var(--line); border-radius: 8px; padding: 8px; overflow: auto; }
.frame svg { display: block; margin: auto; max-width: 100%; height: auto; }
.frame path:has(title):hover { stroke: #c2185b; stroke-width: 3.2; }
figure > label { font-size: .9rem; cursor: pointer; }
figure > input:checked ~ .frame { max-height: 85vh; }
figure > input:checked ~ .frame svg { max-width: none; }
.scroll { overflow-x: auto; margin: 12px 0; }
.long { max-height: min(72vh, 640px); width: fit-content; max-width: 100%;
  border: 1px solid var(--line);
  border-radius: 8px; }
.long thead th { position: sticky; top: 0; z-index: 1; background: #fff;
  box-shadow: 0 1px #aab5bf; }
.long::before { content: "This table scrolls."; display: block; padding: 4px 12px;
  background: var(--band); color: var(--muted); font-size: .8rem; }
.long:has(.full) { width: auto; }
.columns { columns: 19em; max-width: none; font-size: .92rem; }
.columns li { margin: 0; break-inside: avoid; }
.tag { font-size: .76rem; font-weight: normal; color: var(--amber); background: #fdf5ea;
  padding: 1px 7px; margin-left: 8px; border-radius: 9px; white-space: nowrap; }
table { border-collapse: collapse; font-size: .92rem; font-variant-numeric: tabular-nums; }
table.full { width: 100%; }
th, td { padding: 5px 12px; text-align: left; border-bottom: 1px solid var(--line); }
thead th { color: var(--muted); font-size: .82rem; font-weight: 600; vertical-align: bottom;
  border-bottom: 1.5px solid #aab5bf; }
tbody th { font-weight: 600; max-width: 26em; }
tbody th:has(.arrow) { min-width: 13em; }
.right { text-align: right; white-space: nowrap; }
.arrow { padding: 0 5px; font-weight: normal; }
.bar { display: inline-block; width: 90px; height: 9px; margin-left: 9px; border-radius: 5px;
  background: var(--pale); overflow: hidden; }
.bar i { display: block; height: 100%; background: var(--blue); }
.bar.weak i { background: #d2741a; }
.heat th, .heat td { padding: 3px 10px; border: 2px solid #fff; }
.heat td { min-width: 74px; text-align: center; font-size: .84rem; white-space: nowrap; }
.heat thead th { text-align: center; }
.heat thead th:first-child { text-align: left; }
.heat tr > :first-child { position: sticky; left: 0; background: #fff; }
.heat .gap { border-right-width: 12px; }
.heat .none { background: var(--band); color: var(--muted); }
.heat .found { background: var(--pale); color: var(--blue); }
.many td { min-width: 34px; padding: 3px 2px; font-size: .76rem; }
.many thead th { padding: 4px 2px; }
.many thead span { writing-mode: vertical-rl; rotate: 180deg; max-height: 12em; text-align: left; }
.forest { min-width: 760px; }
.forest th, .forest td { padding: 0 8px; border-bottom: 0; font-size: .84rem; white-space: nowrap; }
.forest thead tr:last-child th { border-bottom: 1.5px solid #aab5bf; }
.forest thead .title { text-align: center; color: var(--ink); font-size: .9rem; }
.forest svg { display: block; width: 100%; height: 23px; overflow: visible; }
.forest .plot { width: 19%; padding-left: 18px; }
.forest .own { background: var(--pale); font-weight: 600; }
svg .grid { stroke: #d3dae0; }
svg .join { stroke: #b4c0cb; stroke-dasharray: 2 2; }
svg .error { stroke: var(--blue); stroke-width: 2; }
svg .in { fill: #fff; stroke: var(--muted); stroke-width: 1.3; }
svg .out { fill: var(--blue); }
svg .tick { fill: var(--muted); font-size: 11px; font-weight: normal; text-anchor: middle; }
.beside { display: flex; flex-wrap: wrap; gap: 8px 48px; align-items: flex-start; }
.beside > * { max-width: 100%; }
.beside > .text { flex: 1 1 300px; }
.key { display: inline-block; width: 22px; height: 3px; margin-right: 8px; vertical-align: middle; }
details { border-bottom: 1px solid var(--line); padding: 7px 0; }
summary { cursor: pointer; }
.chance { min-width: 76px; text-align: right; }
.prose { font-size: 1.06rem; line-height: 1.65; background: var(--band); padding: 10px 26px;
  border-radius: 8px; }
.prose p { max-width: none; }
dl { display: grid; grid-template-columns: minmax(8em, 17em) minmax(0, 1fr); gap: 8px 24px; }
dt { font-weight: 600; }
dd { margin: 0; }
@media (max-width: 640px) {
  header, main, nav div { padding-inline: 14px; }
  dl { display: block; }
  dd { margin-bottom: 10px; }
}
@media print {
  body { font-size: 10pt; }
  nav, .long::before, figure > input, figure > label { display: none; }
  section { padding-top: 24px; }
  h2, h3 { break-after: avoid; }
  figure, tr { break-inside: avoid; }
  .scroll, .frame { overflow: visible; max-height: none !important; }
  .frame svg { max-width: 100% !important; max-height: 23cm; }
  .forest { min-width: 0; }
  .forest th, .forest td { padding: 0 3px; font-size: 7.5pt; }
  details::details-content { content-visibility: visible; }
}
"""

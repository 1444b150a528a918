"""`fedcd audit`."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from fedcd.study.errors import FedcdError, InputError
from fedcd.study.text import counted, listing, printable


def audit(log: Annotated[Path, Argument(help="A site's audit.jsonl.")]) -> None:
    """Summarise a site's audit log, and check that no line was changed or removed."""
    from fedcd.site.audit import app_hash, read_log

    runs: dict[str, list[dict[str, Any]]] = {}
    broken = []
    for number, entry, follows in read_log(log):
        if entry:
            runs.setdefault(entry["run"], []).append(entry)
        elif follows:
            print(f"Line {number} was cut short, as by a full disk. Its answer was not sent.")
        if not follows:
            broken.append(number)
    if not runs:
        raise InputError(f"{log} holds no audit entry. Name a site's audit log.")
    for run, entries in runs.items():
        print(printable("\n  ".join(_summary(run, entries, app_hash()))))
    if balance := _balance(log, [entry for entries in runs.values() for entry in entries]):
        print(balance)
    if broken:
        raise FedcdError(
            f"{log}, line {listing(broken)}: the chain is broken. That line, or the one before it, "
            "was changed or removed."
        )
    print(f"The chain is whole: {counted(sum(map(len, runs.values())), 'line')}.")


def _balance(log: Path, entries: list[dict[str, Any]]) -> str:
    """What is spent of the budget that the latest entry had."""
    from fedcd.site.policy import Policy
    from fedcd.site.private.ledger import Balance, Ledger

    ledger, policy = Ledger(log), Policy()
    if budget := max(reversed(entries), key=lambda entry: entry["time"]).get("budget"):
        policy = Policy(
            release=("private",), budget_epsilon=budget["epsilon"], budget_delta=budget["delta"]
        )
    spent = max(entry.get("spent_rho", 0) for entry in entries)
    # A crash can leave the ledger ahead of the log.
    if ledger.path.exists() and ledger.path.stat().st_size:
        spent = max(spent, ledger.spent())
    return Balance(spent, policy).in_words() if budget or spent else ""


def _summary(run: str, entries: list[dict[str, Any]], installed: str) -> Iterator[str]:
    yield f"Run {run}, {entries[0]['time']} to {entries[-1]['time']}"
    for version, code in sorted({(e["app_version"], e["app_hash"]) for e in entries}):
        whose = "the code installed here" if code == installed else "NOT the code installed here"
        yield f"App: fedcd {version}, hash {code[:16]}, {whose}"
    for study in dict.fromkeys(entry["study"] for entry in entries if entry.get("study")):
        yield f"Study: {study}"
    asked = Counter(entry["request"] for entry in entries)
    yield f"Asked: {', '.join(f'{kind} x{times}' for kind, times in asked.items())}"
    variables = sorted({name for entry in entries for name in entry["variables"]})
    yield f"Variables: {', '.join(variables) or 'none'}"
    yield f"Largest family: {counted(max(e['largest_family'] for e in entries), 'variable')}"
    for form in dict.fromkeys(e["released"] for e in entries if e["released"] != "refusal"):
        answers = [entry for entry in entries if entry["released"] == form]
        numbers = sum(entry["numbers"] for entry in answers)
        size = f", {counted(numbers, 'number')}" if numbers else ""
        yield f"Released {form}: {counted(len(answers), 'answer')}{size}"
    if peers := sorted({site for entry in entries for site in entry["masked_with"]}):
        pinned = all(entry.get("peers_pinned") for entry in entries)
        yield f"Masked among: {', '.join(peers)}, whose keys were {'' if pinned else 'NOT '}pinned"
    if doubtful := sum(entry.get("perhaps_alone", 0) for entry in entries):
        yield f"Masked, but perhaps from this site alone: {counted(doubtful, 'statistic')}"
    yield f"Queries skipped for too few rows: {sum(e['abstentions'] for e in entries):,}"
    for entry in entries:
        if entry["released"] == "refusal":
            yield f"Refused at {entry['time']}: {entry['in_clear']['reason']}"

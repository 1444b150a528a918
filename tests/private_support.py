"""A declared study for `support.clinic`, and sites that keep a ledger."""

from support import site_of

from fedcd.site.audit import AuditLog
from fedcd.site.policy import Policy
from fedcd.site.private.ledger import Ledger

STUDY = {
    "variables": {
        "smoker": {"levels": ["no", "yes"]},
        "sex": {"levels": ["female", "male"]},
        "stage": {"levels": [1, 2, 3]},
        "outcome": {"levels": ["alive", "dead"]},
    }
}
PRIVATE = {"strategy": "fed-dp", "epsilon": 3, "study": STUDY}


def private_policy(budget=3, **rules):
    return Policy(release=["private"], budget_epsilon=budget, **rules)


def hospital(folder, name, frame, policy):
    """Making it again is a restart: only the files in `folder` are left."""
    (folder / name).mkdir(exist_ok=True)
    audit = AuditLog(folder / name / "audit.jsonl", "1")
    return site_of(name, frame, policy=policy, audit=audit, secret=b"s")


def spent(folder, name):
    return Ledger(folder / name / "audit.jsonl").spent()

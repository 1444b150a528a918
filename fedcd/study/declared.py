"""The variables of a private run, which come from the study alone and never from the rows."""

from fedcd.study.errors import InputError
from fedcd.study.schema import Schema, Variable
from fedcd.study.study_file import Study
from fedcd.study.text import listing, name_key, quoted

MOST_PRIVATE_VARIABLES = 200
"""The noise grows with the number of variables. Beyond this it would take millions of rows."""
DRAFT = "`fedcd init FILE --strategy fed-dp` drafts such a study."
_WHY = "fed-dp cannot ask the sites for levels or bins, so the study must declare them all."


def declared_schema(study: Study) -> Schema:
    """It is an InputError if the study leaves anything to the data."""
    specs = dict(sorted(study.variables.items(), key=lambda item: name_key(item[0])))
    if not specs:
        raise InputError(f"{_WHY} Pass one with --study. {DRAFT}")
    if study.site_variable:
        raise InputError(
            "fed-dp takes no site variable. Leave it out: site effects already allow for "
            "differences between the sites."
        )
    if derived := [repr(name) for name, spec in specs.items() if spec.horizon is not None]:
        raise InputError(
            f"fed-dp cannot derive {listing(derived)}, because the correction for censoring lets "
            "one patient change the values of others. Give each file such a column of its own, "
            "and declare its levels."
        )
    known = set(map(name_key, specs))
    undeclared = [n for n, s in specs.items() if s.levels is None and not isinstance(s.bins, tuple)]
    undeclared += [name for name in study.knowledge.names() if name_key(name) not in known]
    if undeclared:
        raise InputError(
            f"{_WHY} Give `levels`, or cut points such as `bins = [50, 65]`, for "
            f"{quoted(dict.fromkeys(undeclared))}. {DRAFT}"
        )
    if len(specs) > MOST_PRIVATE_VARIABLES:
        raise InputError(
            f"The study declares {len(specs):,} variables, and fed-dp takes at most "
            f"{MOST_PRIVATE_VARIABLES}. Declare fewer, and set `only_declared = true`."
        )
    return tuple(
        Variable.binned(name, spec.bins, spec.closed)
        if isinstance(spec.bins, tuple)
        else Variable(name=name, levels=spec.levels or ())
        for name, spec in specs.items()
    )

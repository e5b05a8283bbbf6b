"""--max-gap, which passes only if every group was compared."""

from argparse import Namespace

from fairness_shap_ext.auditing import Audit
from fairness_shap_ext.auditing.phrases import among
from fairness_shap_ext.cli.errors import Exit, InputError, say
from fairness_shap_ext.inputs.messages import listing


def check_gap(found: Audit, options: Namespace) -> Exit:
    gaps = [found.largest_gap] if found.game_gap else []
    if options.game == "demographic_parity":
        # A column's own table also counts the rows that another column leaves unknown.
        for table in found.disparities[:-1]:
            rates = [group.selection_rate.value for group in table.groups if group.selection_rate]
            gaps.append(max(rates) - min(rates))
    gap, limit = max(gaps, default=0), f"--max-gap {options.max_gap:g}"
    if round(gap, 12) > options.max_gap:  # 0.55 - 0.5 is not quite 0.05
        say(f"the largest gap between groups, {gap:.6g}, is over {limit}.")
        return Exit.GAP_EXCEEDED

    names = {r: r.group + among(r.stratum) for r in found.game_rates if r.rate is None}
    if few := [name for rate, name in names.items() if rate.count]:
        raise InputError(
            f"{limit} cannot be checked for {listing(few)}, with fewer than "
            f"{found.scope.min_count} rows. Merge such groups, or count them with --min-count 1."
        )
    # Under controls, a group need not be in every stratum.
    if not gaps or (names and not options.control):
        raise InputError(
            f"{limit} cannot be checked, as there are no rows for {listing(names.values())}. "
            "Pass more rows or coarser groups."
        )
    n_unknown = found.disparities[-1].n_unknown
    unchecked = f" Rows of unknown group, not checked: {n_unknown:,}." if n_unknown else ""
    say(f"the largest gap between groups, {gap:.6g}, is within {limit}.{unchecked}")
    return Exit.DONE

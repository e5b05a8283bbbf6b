"""Fill in the page. Every value passes through Jinja's escaping."""

import jinja2

from fairness_shap_ext.auditing import charts, phrases, summary, tables
from fairness_shap_ext.auditing.findings import Findings


def render(found: Findings) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("report.html").render(
        **vars(found),
        found=found,
        opening=summary.opening(found),
        charts=charts.draw(found),
        phrases=phrases,
        tables=tables,
    )

"""The report as one HTML page, which needs no script and no other file."""

from importlib.resources import files
from typing import Any

import jinja2
from jinja2.sandbox import SandboxedEnvironment
from markupsafe import Markup

from flakemill._sequences import counted
from flakemill.cli.report import entries, graph, summary, wording
from flakemill.cli.report.charts import charts
from flakemill.host import output


def _visible(value: object) -> object:
    """Control characters are spelt out, as on a terminal: one could turn the rest of a line around."""
    return output.printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def render(facts: dict[str, Any]) -> str:
    environment = SandboxedEnvironment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"n": "{:,}".format, "size": summary.size, "counted": counted}
    return environment.get_template("page.html.jinja").render(
        facts=facts,
        wording=wording,
        charts=charts,
        entries=entries,
        graph=graph,
        style=Markup((files(__package__) / "page.css").read_text(encoding="utf-8")),
    )

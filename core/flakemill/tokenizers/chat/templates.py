"""Runs a model's chat template, which is a stranger's code, in Jinja's sandbox."""

import json
from collections.abc import Mapping
from datetime import datetime
from functools import lru_cache
from typing import Any, NoReturn

from jinja2 import Template, TemplateError, TemplateSyntaxError, nodes
from jinja2.exceptions import SecurityError
from jinja2.ext import Extension
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace

from flakemill.errors import FormatError, InvalidValueError


class Generation(Extension):
    """`{% generation %}` surrounds what the assistant says. It prints two variables, usually unset."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        opening, closing = (
            nodes.Output([nodes.Name(f"generation_{end}", "load")]) for end in ("start", "stop")
        )
        return nodes.Scope([opening, *body, closing]).set_lineno(line)


class PlainNamespace(Namespace):
    """Jinja's own would let a template give an object special attributes, such as `__html__`."""

    def __setitem__(self, name: str, value: Any) -> None:
        if name.startswith("_"):
            raise SecurityError(f"a namespace cannot have the attribute {name!r}")
        super().__setitem__(name, value)


def _namespace(*args: Any, **values: Any) -> Namespace:
    namespace = PlainNamespace()
    for name, value in dict(*args, **values).items():
        namespace[name] = value
    return namespace


def _refuse(message: str) -> NoReturn:
    raise TemplateError(message)


def _to_json(value: object, ensure_ascii: bool = False, indent: int | None = None, **options: Any) -> str:
    # Templates expect JSON as it is, where Jinja's filter escapes it for HTML.
    separators, sort_keys = options.get("separators"), options.get("sort_keys", False)
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


@lru_cache(16)
def _compile(source: str) -> Template:
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[Generation, "jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = _to_json
    environment.globals.update(raise_exception=_refuse, namespace=_namespace)
    environment.globals["dict"] = lambda *args, **values: dict(*args, **values)  # not the class itself
    del environment.filters["random"], environment.globals["lipsum"]  # the same messages give the same prompt
    try:
        return environment.from_string(source)
    except TemplateSyntaxError as error:
        raise FormatError(f"line {error.lineno} of the chat template is wrong: {error}") from error
    except (RecursionError, SyntaxError):
        raise FormatError("the chat template is nested too deeply") from None


def render(source: str, variables: Mapping[str, Any]) -> str:
    template = _compile(source)
    try:
        if "now" in variables:  # never the clock, which would give each build other data
            variables = {**variables, "strftime_now": datetime.fromisoformat(variables["now"]).strftime}
        return template.render(variables)
    except Exception as error:  # a template can raise anything that its operations can
        hint = '; give it a date with template_variables={"now": "2025-01-31"}' * (
            "strftime_now" in str(error)
        )
        raise InvalidValueError(f"the chat template fails on these messages: {error}{hint}") from error

"""A model's chat templates: where its folder keeps them, and which one applies."""

import re
from pathlib import Path

from flakemill._arguments import checked_text
from flakemill.errors import InvalidValueError
from flakemill.tokenizers.files.spec import Settings, blaming, parse_json, read_file

DEFAULT = "default"
TEMPLATE_FILE, TEMPLATE_FOLDER = "chat_template.jinja", "additional_chat_templates"
PROCESSOR_FILES = ("processor_config.json", "chat_template.json")  # of models that also take images


def all_templates(settings: Settings) -> dict[str, str]:
    default = {} if settings.chat_template is None else {DEFAULT: settings.chat_template}
    return dict(settings.named_templates) | default


def with_templates(settings: Settings, value: object) -> Settings:
    """Apply the "chat_template" of a config, which is one template or several by name."""
    templates = _by_name(value)
    # A default that is already among the named ones stays there, and so outside the fingerprint.
    if templates.get(DEFAULT) not in (None, all_templates(settings).get(DEFAULT)):
        settings = settings._replace(chat_template=templates[DEFAULT])
    return with_named(settings, {name: text for name, text in templates.items() if name != DEFAULT})


def with_named(settings: Settings, value: object) -> Settings:
    named = dict(settings.named_templates) | _by_name(value)
    return settings._replace(named_templates=tuple(sorted(named.items())))


def _by_name(value: object) -> dict[str, str]:
    if isinstance(value, list):
        value = {entry["name"]: entry["template"] for entry in value}
    named = value if isinstance(value, dict) else {DEFAULT: value}
    return {
        checked_text(name, "a template's name"): checked_text(text, "chat_template")
        for name, text in named.items()
        if text
    }


def with_template_files(settings: Settings, folder: Path) -> Settings:
    """Add the templates that have files of their own. As in transformers, these replace a config's."""
    if files := _jinja_files(folder):
        settings = settings._replace(named_templates=())
    for path in files:
        with blaming(path):
            text = read_file(path).decode()
        if path.parent == folder:
            settings = with_templates(settings, text)
        else:
            settings = with_named(settings, {path.stem: text})
    for path in map(folder.joinpath, PROCESSOR_FILES):
        if path.is_file() and not all_templates(settings):
            with blaming(path):
                settings = with_named(settings, parse_json(read_file(path)).get("chat_template"))
    return settings


def _jinja_files(folder: Path) -> list[Path]:
    paths = [folder / TEMPLATE_FILE, *sorted((folder / TEMPLATE_FOLDER).glob("*.jinja"))]
    return [path for path in paths if path.is_file()]


def refuse_overruling_files(settings: Settings, folder: Path) -> None:
    if (files := _jinja_files(folder)) and with_template_files(settings, folder) != settings:
        raise InvalidValueError(f"{files[0]} would overrule this tokenizer's chat format; remove it first")


def config_value(settings: Settings) -> object:
    """All the templates, as a tokenizer_config.json holds them."""
    templates = all_templates(settings)
    if list(templates) == [DEFAULT]:
        return templates[DEFAULT]
    return [{"name": name, "template": text} for name, text in sorted(templates.items())]


def chosen_template(settings: Settings, wanted: object, has_tools: bool) -> str | None:
    """`wanted` is a template, the name of one, or None. None comes back for our own format."""
    templates = all_templates(settings)
    if wanted is None:
        if not templates:
            return None
        wanted = "tool_use" if has_tools and "tool_use" in templates else DEFAULT
    name = checked_text(wanted, "chat_template")
    if name in templates or re.search(r"\{[{%]", name):
        return templates.get(name, name)
    raise InvalidValueError(
        f"there is no chat template called {name[:80]!r}; give chat_template= the text of a Jinja template"
        + (f", or one of the names {sorted(templates)}" if templates else "")
    )

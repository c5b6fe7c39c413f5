"""The pages' templates, which escape all text."""

from jinja2 import Environment, PackageLoader, StrictUndefined

template = Environment(
    loader=PackageLoader("twin.report", ""),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
).get_template

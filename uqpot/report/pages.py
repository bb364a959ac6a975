"""HTML pages that carry their pictures and show users' text as text."""

import base64
import io
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from uqpot.files import PathLike, write_whole


class Picture(NamedTuple):
    caption: str
    png: str  # in base64


def picture(caption: str, figure: Figure) -> Picture:
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=100)
    return Picture(caption, base64.b64encode(content.getvalue()).decode())


def write_page(path: PathLike, template: str, **values: Any) -> None:
    loader = PackageLoader("uqpot.report")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    write_whole(path, environment.get_template(template).render(values))

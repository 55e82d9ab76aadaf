"""The report's section on a view that has a large site's layer."""

from pathlib import Path

from markupsafe import Markup

from fedanon.core.outputs.view.files.read import View
from fedanon.core.page.templates import fragment, template
from fedanon.core.page.wording import percent

_LAYERS = template(Path(__file__).with_name("layers.jinja"))


def layers_section(view: View, noun: str) -> Markup:
    """Each layer's size and loss. The view's mean loss would hide how little the small sites' persons gain."""
    rows = [
        [name, f"{view.sizes[classes].sum():,}", f"{classes.sum():,}", percent(view.loss_among(classes))]
        for name, classes in (("The large site's own", view.in_layer), ("Shared by all sites", ~view.in_layer))
    ]
    return fragment(_LAYERS, rows=rows, noun=noun, own=f"{view.in_layer.sum():,}")

"""At a site: whether the node can take part in a run."""

from dataclasses import replace

from flask import Blueprint, render_template, request

from fedanon._console.accounts import OFFICER, STEWARD
from fedanon._console.context import Page, account, console, open_to

routes = Blueprint("health", __name__, url_prefix="/health")


@routes.route("", methods=["GET", "POST"])
@open_to(OFFICER, STEWARD)
def checks() -> Page:
    """The data is read only when the form asks for it, since that can take as long as in a run."""
    from fedanon._health import check_health

    found = check_health(console().home.path, read_data=request.method == "POST")
    if not account().has(STEWARD):  # a data set's check can quote a cell
        found = [replace(one, text="") if one.name.startswith("data set") else one for one in found]
    return render_template("health.jinja", checks=found)

"""In a template a value stays text, and a missing one is an error."""

import pytest
from jinja2 import UndefinedError
from markupsafe import Markup

from fedanon.core.page.templates import ENVIRONMENT, fragment, page, template

HOSTILE = '"><i>\u202e\x1b'
HARMLESS = "&#34;&gt;&lt;i&gt;  "


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ('<b title="{{ x }}">{{ x }}</b>', f'<b title="{HARMLESS}">{HARMLESS}</b>'),
        ("{{ [x, rule]|join }}", f"{HARMLESS}<hr>"),
        ("{{ x ~ rule }}", f"{HARMLESS}<hr>"),
        ("{{ x|e }}", HARMLESS),
        ('{% from "macros.jinja" import bullets %}{{ bullets([x]) }}', f"<ul>\n<li>{HARMLESS}</li>\n</ul>"),
    ],
)
def test_no_text_can_reorder_the_page_or_leave_an_attribute(source, expected):
    assert fragment(ENVIRONMENT.from_string(source), x=HOSTILE, rule=Markup("<hr>")) == expected


def test_a_value_that_was_not_given_is_an_error():
    with pytest.raises(UndefinedError):
        fragment(ENVIRONMENT.from_string("{{ forgotten }}"))


def test_a_template_in_any_folder_gives_the_same_page_whatever_its_line_endings(tmp_path):
    source = '{% extends "page.jinja" %}\n{% block main %}\n<p>ε</p>\n<p>{{ x }}</p>\n{% endblock %}\n'.encode()
    (tmp_path / "unix.jinja").write_bytes(source)
    (tmp_path / "windows.jinja").write_bytes(source.replace(b"\n", b"\r\n"))
    unix, windows = (page(template(path), title="t", footer="Sheet", x=1) for path in sorted(tmp_path.iterdir()))
    assert unix == windows
    assert "<p>ε</p>\n<p>1</p>".encode() in unix and b'content: "Sheet"' in unix


def test_a_footer_cannot_leave_the_style_sheet():
    with pytest.raises(ValueError, match="footer"):
        page(ENVIRONMENT.from_string(""), title="t", footer='"; }')

"""The icons of `aiui/chat/icons.html`, for the chat's own templates."""

from django import template
from django.utils.html import format_html
from django.utils.safestring import SafeString

register = template.Library()


@register.simple_tag
def icon(name: str) -> SafeString:
    return format_html('<svg aria-hidden="true"><use href="#aiui-{}"/></svg>', name)


@register.simple_tag
def icon_button(action: str, label: str, picture: str = "") -> SafeString:
    """A button that runs `action`. Its icon has the same name, unless `picture` gives another."""
    return format_html(
        '<button type="button" class="aiui-icon" data-action="{0}" aria-label="{1}" title="{1}">'
        "{2}</button>",
        action,
        label,
        icon(picture or action),
    )

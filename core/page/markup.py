"""The former home of `counted`."""

from fedanon.core.page.wording import counted

__all__ = ["counted"]

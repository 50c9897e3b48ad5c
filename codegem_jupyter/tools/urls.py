"""Which addresses the toolsets connect to."""

from urllib.parse import urlsplit


def is_web_address(url: str) -> bool:
    """Whether `url` is http or https, and names a host."""
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False

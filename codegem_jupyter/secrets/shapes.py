"""Secrets that are known by their shape, wherever they stand."""

import re
import string
from collections.abc import Iterator
from functools import cache

from codegem_jupyter.secrets.values import is_words

# The keys of model and data services that detect-secrets has no rule for.
_OWN_RULES = (
    r"AIza[\w-]{35}|ya29\.[\w-]{30}|GOCSPX-[\w-]{28}",  # Google
    r"sk-[\w-]{20}",  # OpenAI, Anthropic, OpenRouter and others
    r"(?:hf|gsk|r8|npm)_[A-Za-z\d]{34}",  # Hugging Face, Groq, Replicate, npm
    r"(?:xai|pplx|tvly|nvapi)-[\w-]{32}|(?:github_pat|lsv2|pcsk)_\w{40}|dapi[\da-f]{32}",
)
_WORD_SIGNS = (string.ascii_letters + string.digits + "_-.:").encode()
_AS_BLANKS = bytes(ord("w" if byte in _WORD_SIGNS else " ") for byte in range(256))
_LONG_WORD = re.compile(b"w" * 20 + b"w*")
_THREE_CAPITALS = re.compile(r"(?:[^A-Z]*+[A-Z]){3}")


def shaped_values(text: str) -> Iterator[tuple[int, int]]:
    """The rules see only long words, and only from a word's start, so that time stays linear."""
    for word in _LONG_WORD.finditer(text.encode("ascii", "replace").translate(_AS_BLANKS)):
        start, end = word.span()
        keys = list(_OWN.finditer(text, start, end))
        # Importing the library takes a while, and a path, a hash or a date does not call for it.
        if not keys and _THREE_CAPITALS.match(text, start, end) and not is_words(text[start:end]):
            keys = list(_library_rules().finditer(text, start, end))
        for key in keys:
            if not is_words(key[0].replace("__", "_")):
                yield key.span()


def _as_whole_words(rules: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile(rf"(?:(?<![\w-])|(?<=\\n)|(?<=/bot))(?:{'|'.join(rules)})[\w-]*", re.ASCII)


_OWN = _as_whole_words(_OWN_RULES)


@cache
def _library_rules() -> re.Pattern[str]:
    """Only the patterns are used: the library's own scan would try each key against its service."""
    from detect_secrets.plugins import (
        aws,
        discord,
        github_token,
        gitlab_token,
        jwt,
        openai,
        pypi_token,
        sendgrid,
        slack,
        square_oauth,
        stripe,
        telegram_token,
    )

    detectors = (
        aws.AWSKeyDetector,
        discord.DiscordBotTokenDetector,
        github_token.GitHubTokenDetector,
        gitlab_token.GitLabTokenDetector,
        jwt.JwtTokenDetector,
        openai.OpenAIDetector,
        pypi_token.PypiTokenDetector,
        sendgrid.SendGridDetector,
        slack.SlackDetector,
        square_oauth.SquareOAuthDetector,
        stripe.StripeDetector,
        telegram_token.TelegramBotTokenDetector,
    )
    return _as_whole_words(tuple(rule.pattern for detector in detectors for rule in detector().denylist))

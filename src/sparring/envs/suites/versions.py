"""Names in the registries of Gymnasium and PettingZoo, which end in a version."""

import re
from collections.abc import Collection

from sparring.errors import known_name


def with_version(kind: str, given: str, registry: Collection[str]) -> str:
    """The registered name that `given` means. With no version, it means the latest."""
    if given in registry:
        return given
    pattern = re.compile(rf"{re.escape(given)}-v(\d+)", re.IGNORECASE)
    if versions := [(int(match[1]), name) for name in registry if (match := pattern.fullmatch(name))]:
        return max(versions)[1]
    # PettingZoo's modules spell the version with an underscore.
    return known_name(kind, re.sub(r"_(v\d+)$", r"-\1", given), registry)

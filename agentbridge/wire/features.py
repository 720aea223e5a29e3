"""Extensions that share one capability, since a Node broker hangs up on a hello with more than eight."""

from collections.abc import Iterable

_PREFIX = "agentbridge-with:"


def as_capability(features: Iterable[str]) -> str:
    """It has room for 128 characters, so each feature is one short word."""
    return _PREFIX + ",".join(features)


def spelled_out(capabilities: Iterable[str]) -> set[str]:
    """Each capability, and each feature inside one."""
    return {
        each
        for capability in capabilities
        for each in (capability.removeprefix(_PREFIX).split(",") if capability.startswith(_PREFIX) else [capability])
    }

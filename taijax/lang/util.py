"""What programs ask before they use a `SourceBuilder`."""

from taijax.toolchain import CPP


def has_clangpp() -> bool:
    """Any C++ compiler will do here."""
    return bool(CPP.command())

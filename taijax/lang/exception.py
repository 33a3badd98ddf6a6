"""Each dialect has its own names for the same classes."""

from taijax import errors

EXCEPTIONS = {
    f"{prefix}{kind}Error": getattr(errors, f"Taichi{kind}Error")
    for prefix in ("Taichi", "GsTaichi", "Quadrants")
    for kind in ("Assertion", "Compilation", "Index", "Name", "Runtime", "RuntimeType", "Syntax", "Type")
}

globals().update(EXCEPTIONS)

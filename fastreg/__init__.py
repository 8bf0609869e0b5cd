"""Fast, exact linear models on Numba kernels.

Names are imported when one is first used, so that importing the package, or asking its command for help, is instant.
"""

from typing import TYPE_CHECKING, Any

from fastreg._version import __version__ as __version__

if TYPE_CHECKING:
    from fastreg import datasets, plot  # noqa: F401
    from fastreg._public import *  # noqa: F403
    from fastreg.complexity.report import tradeoff  # noqa: F401


def __getattr__(name: str) -> Any:
    if name == "datasets":
        import fastreg.datasets

        return fastreg.datasets
    if name == "plot":
        import fastreg.plot

        return fastreg.plot
    if name == "tradeoff":
        import fastreg.complexity.report

        return fastreg.complexity.report.tradeoff
    found = globals()[name] = _public_name(name)
    return found


def _public_name(name: str) -> Any:
    if name == "__all__" or not name.startswith("_"):
        import fastreg._public as public

        if name == "__all__":
            return [*public.__all__, "datasets", "plot", "tradeoff"]
        if name in public.__all__:
            return getattr(public, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*_public_name("__all__"), "__version__"]

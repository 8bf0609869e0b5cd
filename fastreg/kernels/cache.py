"""The disk cache of compiled kernels. It leans on Numba's private API, so any fault here costs only the cache."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any


class _LoadingContext:
    """Numba's target context, less the import of its whole library, which a cached kernel does not need."""

    def __init__(self, context: Any) -> None:
        self.context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self.context, name)

    def refresh(self) -> None:
        pass


def _readers(function: Any) -> Iterator[type]:
    """Numba's cache in each folder up to the first writable one. Its own would pass over those that are read-only."""
    from numba.core.caching import FunctionCache

    for locator in FunctionCache._impl_class._locator_classes:
        reading = type("Reading", (locator,), {"ensure_cache_path": lambda self: os.stat(self.get_cache_path())})
        impl = type("Impl", (FunctionCache._impl_class,), {"_locator_classes": [reading]})
        yield type("Reader", (FunctionCache,), {"_impl_class": impl})
        if locator.from_function(function, function.__code__.co_filename):
            return


def load(dispatcher: Any, signature: tuple[Any, ...]) -> bool:
    """Whether some folder held a sound copy, which `dispatcher` now has."""
    with contextlib.suppress(Exception):
        from numba.core.compiler_lock import global_compiler_lock

        for reader in _readers(dispatcher.py_func):
            with contextlib.suppress(Exception), global_compiler_lock:
                if found := reader(dispatcher.py_func).load_overload(signature, _LoadingContext(dispatcher.targetctx)):
                    dispatcher.add_overload(found)
                    return True
    return False


def save(dispatcher: Any, signature: tuple[Any, ...]) -> bool:
    """Whether the compiled code was kept."""
    with contextlib.suppress(Exception):
        from numba.core.caching import FunctionCache
        from numba.core.compiler_lock import global_compiler_lock

        with global_compiler_lock:
            cache = FunctionCache(dispatcher.py_func)
            cache.flush()  # the index may be damaged
            cache.save_overload(signature, dispatcher.overloads[signature])
        return True
    return False

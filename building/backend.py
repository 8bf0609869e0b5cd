"""setuptools' backend, except that a wheel gets the compiled kernels. An editable install does not, so it is quick."""

import os
from typing import Any

from setuptools import build_meta
from setuptools.build_meta import *  # noqa: F403

from building.levels import VARIABLE, can_build

# The library follows this Numba's private calling convention. Once built, it needs no Numba at all.
_COMPILERS = ["numba>=0.68,<0.69", "numpy>=2"]


def get_requires_for_build_wheel(config_settings: Any = None) -> list[str]:  # type: ignore[no-redef]
    return [*build_meta.get_requires_for_build_wheel(config_settings), *(_COMPILERS if can_build() else [])]


def build_wheel(wheel_directory: str, config_settings: Any = None, metadata_directory: Any = None) -> str:  # type: ignore[no-redef]
    os.environ.setdefault(VARIABLE, "native")
    return build_meta.build_wheel(wheel_directory, config_settings, metadata_directory)

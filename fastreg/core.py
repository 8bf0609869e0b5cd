"""Pickles name a class by its module. Importing this one lets them find those that were once under ``fastreg.core``."""

import sys

from fastreg.design import scaling
from fastreg.problem import factor, moments, result
from fastreg.runtime import display, errors, estimator, machine, threads

_MOVED = {
    "columns": scaling,
    "errors": errors,
    "estimator": estimator,
    "factor": factor,
    "machine": machine,
    "moments": moments,
    "result": result,
    "text": display,
    "threads": threads,
}
sys.modules.update({f"{__name__}.{name}": module for name, module in _MOVED.items()})

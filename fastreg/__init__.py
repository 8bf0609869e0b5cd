__version__ = "0.1.0"
from fastreg.core.errors import *
from fastreg.core.moments import Moments
from fastreg.models.least_squares import LinearRegression, Ridge

from importlib.resources import files

import numpy as np

from fastreg.datasets._dataset import Dataset


def load_housing(*, include_b: bool = False) -> Dataset:
    """Median house values (MEDV, in $1,000, capped at 50) of 506 Boston census tracts in 1970.

    The data are from Harrison and Rubinfeld (1978), "Hedonic housing prices and the demand for clean air",
    as distributed with R's MASS package.

    Parameters
    ----------
    include_b : bool
        Column B is a function of each town's share of Black residents, built on its authors' assumption
        that segregation affects prices. It is left out unless you need to reproduce a published figure.

    Examples
    --------
    >>> X, y = load_housing()
    >>> X.shape
    (506, 12)
    """
    header, *rows = files(__package__).joinpath("housing.csv").read_text(encoding="ascii").splitlines()
    names, table = header.split(",")[:-1], np.loadtxt(rows, delimiter=",")
    columns = [j for j, name in enumerate(names) if include_b or name != "B"]
    return Dataset(np.ascontiguousarray(table[:, columns]), table[:, -1].copy(), [names[j] for j in columns])

"""The quick part of `tests.intervals`: one case of each kind, with its coefficients pooled."""

import pytest

from tests import intervals

QUICK = [
    "plain, least squares, nonrobust, weighted",
    "plain, least squares, two-way, unweighted",
    "plain, gamma, HAC, unweighted",
    "plain, probit, cluster, weighted",
    "plain, huber, HC1, unweighted",
    "plain, median, HC1, weighted",
    "plain, quantile 0.9, cluster, unweighted",
    "absorbed, gamma, nonrobust, unweighted",
    "by_group, least squares, nonrobust, weighted",
    "rolling, {'halflife': 20}, weighted",
    "balanced classes",
    "multinomial, {'class_weight': 'balanced'}",
    "separated, nonrobust",
    "panel, least squares, HAC| unit",
    "panel, least squares, DK| unit[time] + time",
    "instruments, cluster",
    "quasipoisson",
    "cox, cluster, weighted",
    "frequencies, HC1",
]


@pytest.mark.parametrize("title", QUICK)
def test_intervals_cover(title):
    assert intervals.LOWEST <= intervals.coverage(title, 300).mean() <= intervals.HIGHEST

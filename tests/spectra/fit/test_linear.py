"""PLS against a peer."""

from numpy.testing import assert_allclose
from sklearn.cross_decomposition import PLSRegression
from support.spectra import TEST, TRAIN, fitted


def test_pls_is_scikit_learns():
    count = fitted().info["chosen"]["B"]["pls_components"]
    peer = PLSRegression(count, scale=False).fit(TRAIN.values, TRAIN.labels(["B"])[:, 0])
    assert_allclose(fitted().predict(TEST)["B_pls"], peer.predict(TEST.values), atol=1e-3)

"""The formulas, against independent answers."""

import numpy as np
import pytest
from scipy import integrate, stats
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, Matern

from graspd_server.search.classifier import _LENGTH, _VARIANCE, Classifier
from graspd_server.search.improvement import VolumeGain, log_expected_improvement
from graspd_server.search.kernel import Kernel
from graspd_server.search.parzen import Parzen, neighbour_gaps
from graspd_server.search.posterior import Posterior, cost
from graspd_server.search.surrogate import Surrogate
from tests.search.studies import Study, floats

TREE = {
    "kind": {"type": "choice", "values": ["a", "b", "c"], "weights": [1, 2, 3]},
    "x0": {"type": "float", "low": 0, "high": 1},
    "x1": {"type": "float", "low": 0, "high": 1, "when": {"kind": "a"}},
}
LAYERS = {f"layer{i}": {"type": "choice", "values": list("abcde")} for i in range(6)}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def encoding_of(space):
    return Study(space).search.encoding


@pytest.mark.parametrize(
    ("plain", "smoothness", "theirs"),
    [
        (False, 1.0, lambda lengths: Matern(lengths, nu=2.5)),
        (False, 0.0, lambda lengths: Matern(lengths * np.sqrt(3 / 5), nu=1.5)),
        (True, 0.0, RBF),
    ],
)
def test_the_posterior_matches_scikit_learn(rng, plain, smoothness, theirs):
    kernel = Kernel(encoding_of(floats(3)), plain=plain)
    lengths, theta = np.array([0.3, 0.7, 2.0]), kernel.prior.copy()
    theta[kernel.lengths], theta[kernel.noise], theta[kernel.smoothness] = np.log(lengths), np.log(0.01), smoothness
    points, queries = rng.random((30, 3)), rng.random((10, 3))
    z = np.sin(5 * points[:, 0]) + points[:, 1]
    posterior = Posterior(kernel, theta, points[:25], z[:25])
    posterior.assume(points[25:], lie=0.7)
    z[25:] = 0.7
    reference = GaussianProcessRegressor(theirs(lengths), alpha=0.01, optimizer=None).fit(points, z - posterior.level)
    mean, deviation = reference.predict(queries, return_std=True)
    expected = [mean + posterior.level, deviation * posterior.amplitude]
    np.testing.assert_allclose(posterior.predict(queries), expected, rtol=1e-6)


def test_a_believer_narrows_the_posterior_and_leaves_its_mean(rng):
    kernel = Kernel(encoding_of(floats(2)))
    posterior = Posterior(kernel, kernel.prior, rng.random((8, 2)), rng.random(8))
    queries = rng.random((5, 2))
    mean, deviation = posterior.predict(queries)
    posterior.assume(queries[:2], lie=None)
    np.testing.assert_allclose(posterior.predict(queries)[0], mean)
    assert (posterior.predict(queries)[1][:2] < deviation[:2] / 2).all()


@pytest.mark.parametrize("options", [{}, {"turned": True}, {"trend": 2.0}, {"plain": True}], ids=str)
@pytest.mark.parametrize("warped", [True, False])
def test_gradients_match_finite_differences(rng, options, warped):
    encoding = encoding_of(floats(4) | TREE | LAYERS)
    kernel = Kernel(encoding, **options)
    arguments = kernel, kernel.embed(*encoding.snap(encoding.draw(20, rng))), rng.exponential(size=20), warped
    theta = kernel.prior + 0.2 * rng.standard_normal(len(kernel.prior))
    steps = 1e-5 * np.eye(len(theta))
    differences = [(cost(theta + step, *arguments)[0] - cost(theta - step, *arguments)[0]) / 2e-5 for step in steps]
    np.testing.assert_allclose(cost(theta, *arguments)[1], differences, atol=1e-5)


def test_a_fit_finds_the_parameter_that_matters_and_a_warp_that_keeps_the_order(rng):
    model, points = Surrogate([Kernel(encoding_of(floats(3)))]), rng.random((40, 3)) - 0.5
    losses = np.exp(8 * np.sin(6 * points[:, 1]))
    model.update(points, losses, refit=True)
    assert 10 * model.lengths[1] < min(model.lengths[[0, 2]])
    assert (np.diff(model.warp(np.sort([-1.0, *losses, 1e6]))) > 0).all()


def test_what_a_value_does_for_some_layers_is_expected_of_another(rng):
    encoding = encoding_of(LAYERS)
    kernel, rows = Kernel(encoding), rng.random((30, 6))
    rows[:, 5] = 0.5
    model = Surrogate([kernel])
    model.update(kernel.embed(*encoding.snap(rows)), (rows // 0.2).sum(axis=1), refit=True)
    queries = np.column_stack([np.full((2, 5), 0.5), [0.1, 0.9]])
    (first, last), _ = model.posterior.predict(kernel.embed(*encoding.snap(queries)))
    assert last - first > 0.5 * model.targets.std()


def test_the_classifier_matches_rejection_sampling(rng):
    kernel = Kernel(encoding_of(floats(2)), trend=3.0)
    points, queries = rng.random((6, 2)) - 0.5, rng.random((8, 2)) - 0.5
    ran = points.sum(axis=1) < 0.1
    classifier = Classifier(kernel, np.ones(2), points, ran)
    x = kernel.scale(np.vstack([points, queries]), kernel.prior) / _LENGTH
    covariance = _VARIANCE * kernel.covariance(kernel.pairs(x, x), kernel.prior) + np.eye(len(x))
    outcomes = rng.multivariate_normal(np.zeros(len(x)), covariance, 200_000) > 0
    expected = outcomes[(outcomes[:, :6] == ran).all(axis=1), 6:].mean(axis=0)
    assert expected.min() < 0.2 < 0.8 < expected.max()
    np.testing.assert_allclose(np.exp(classifier.log_chance(queries)), expected, atol=0.04)


@pytest.mark.parametrize("mean", [-40.0, -2.0, 0.0, 1.0, 12.0])
def test_expected_improvement_is_its_integral(mean):
    expected, _ = integrate.quad(lambda y: -y * stats.norm.pdf(y, mean, 0.8), min(mean, 0) - 9, 0, epsabs=0)
    assert log_expected_improvement(np.array([mean]), np.array([0.8]), 0.0) == pytest.approx(np.log(expected))


def volume_gains(front, results, rng):
    """Of results that are certain, with the reference point at 2."""
    m, certain = len(front), np.full(len(results), 1e-6)
    gains = [VolumeGain(np.array(front), np.full(m, 2.0), [np.asarray] * m, rng) for _ in range(300)]
    return np.mean([np.exp(gain.log_gain([(each, certain) for each in np.transpose(results)])) for gain in gains], 0)


def test_volume_gain_is_the_share_of_the_box_that_is_added(rng):
    areas = volume_gains([[0, 1], [1, 0]], [[0.5, 0.5], [0.75, 0.6], [1.05, 1.05]], rng)
    assert 2**2 * areas == pytest.approx([0.5 * 0.5, 0.25 * 0.4, 0], abs=0.02)
    assert 2**3 * volume_gains(1 - np.eye(3), [[0.5] * 3], rng) == pytest.approx([0.5**3 + 3 * 0.5**2], rel=0.05)


def test_a_record_counts_beyond_the_reference_point_but_not_at_any_price(rng):
    gains = volume_gains([[0, 1], [1, 0]], [[-0.4, 5], [5, -0.4], [0.1, 5], [-0.4, 1e6]], rng)
    assert gains == pytest.approx([0.25 * 0.4 / 2, 0.25 * 0.4 / 2, 0, 0], abs=0.005)


@pytest.mark.parametrize("joint", [True, False])
def test_a_parzen_density_integrates_to_one_and_matches_its_samples(rng, joint):
    encoding = encoding_of(TREE)
    rows, active = encoding.snap(rng.random((7, 3)))
    parzen = Parzen(encoding, rows, active, rng.random(7), rng.uniform(0.05, 0.5, (7, 3)), 0.3, joint)
    ticks = (np.arange(120) + 0.5) / 120
    cells = np.stack(np.meshgrid([1 / 6, 3 / 6, 5 / 6], ticks, ticks, indexing="ij"), axis=-1).reshape(-1, 3)
    masses = np.exp(parzen.log_density(*encoding.snap(cells))).reshape(3, 4, 30, 120).sum(axis=(2, 3)) / 120**2
    assert masses.sum() == pytest.approx(1, abs=1e-3)
    samples = parzen.sample(20_000, rng)
    counts, *_ = np.histogram2d(samples[:, 0], samples[:, 1], (3, 4), [(0, 1), (0, 1)])
    np.testing.assert_allclose(counts / 20_000, masses, atol=0.01)


def test_neighbour_gaps_skip_inactive_trials():
    rows, active = np.array([[0.3], [0.5], [0.1], [0.9]]), np.array([[True], [False], [True], [True]])
    assert neighbour_gaps(rows, active)[[0, 2, 3], 0] == pytest.approx([0.6, 0.2, 0.6])

import numpy as np
import pytest
from checks import assert_close, run
from scipy import stats

import evergraph.v1 as tf

D = tf.contrib.distributions
COVARIANCE = [[2.0, 0.5], [0.5, 1.0]]
CASES = {
    "normal": (lambda: D.Normal(1.0, 2.0), stats.norm(1, 2), 0.3),
    "laplace": (lambda: D.Laplace(1.0, 2.0), stats.laplace(1, 2), 0.3),
    "logistic": (lambda: D.Logistic(1.0, 2.0), stats.logistic(1, 2), 0.3),
    "uniform": (lambda: D.Uniform(-1.0, 2.0), stats.uniform(-1, 3), 0.3),
    "gamma": (lambda: D.Gamma(3.0, 2.0), stats.gamma(3, scale=0.5), 0.3),
    "exponential": (lambda: D.Exponential(2.0), stats.expon(scale=0.5), 0.3),
    "beta": (lambda: D.Beta(3.0, 2.0), stats.beta(3, 2), 0.3),
    "student": (lambda: D.StudentT(9.0, 1.0, 2.0), stats.t(9, 1, 2), 0.3),
    "bernoulli": (lambda: D.Bernoulli(probs=0.3), stats.bernoulli(0.3), 1),
    "dirichlet": (lambda: D.Dirichlet([1.0, 2.0]), stats.dirichlet([1, 2]), [0.25, 0.75]),
}


@pytest.mark.parametrize("name", CASES)
def test_against_scipy(name):
    make, oracle, x = CASES[name]
    ours = make()
    assert_close(run(ours.log_prob(x)), (getattr(oracle, "logpdf", None) or oracle.logpmf)(x))
    assert_close(run(ours.entropy()), oracle.entropy())
    assert_close(run([ours.mean(), ours.variance()]), [oracle.mean(), oracle.var()])
    draws = run(ours.sample(20000, seed=1))
    assert_close([draws.mean(0), draws.var(0)], [oracle.mean(), oracle.var()], 0.08, 0.02)


def test_normal_tails():
    normal, p = D.Normal(0.0, 1.0), np.array([0, 1e-20, 0.3, 0.5, 0.99, 1], "f")
    assert_close(run(normal.quantile(p)), stats.norm.ppf(p))
    assert_close(run(normal.log_cdf([-40.0, -3.0, 5.0])), stats.norm.logcdf([-40, -3, 5]))


def test_multivariate_normal():
    ours = D.MultivariateNormalFullCovariance([1.0, 2.0], COVARIANCE)
    assert_close(
        run(ours.log_prob([0.0, 0.5])),
        stats.multivariate_normal([1, 2], COVARIANCE).logpdf([0, 0.5]),
    )
    assert_close(np.cov(run(ours.sample(20000, seed=1)).T), COVARIANCE, atol=0.06)


@pytest.mark.parametrize(
    "make",
    [
        lambda x: D.Normal(x, x),
        lambda x: D.Gamma(x + 1, x),
        lambda x: D.Beta(x, 2.0),
        lambda x: D.Bernoulli(logits=x),
        lambda x: D.Categorical([x, 1.0, 0.0]),
        lambda x: D.MultivariateNormalDiag([x, 0.0], [1.0, x]),
        lambda x: D.Independent(D.Normal([x, x], 1.0), 1),
    ],
)
def test_divergences_are_mean_log_ratios(make):
    p, q = make(1.0), make(2.0)
    draws = p.sample(20000, seed=1)
    estimate = tf.reduce_mean(p.log_prob(draws) - q.log_prob(draws))
    assert_close(*run([D.kl_divergence(p, q), estimate]), atol=0.03)


def test_mixtures():
    weights = D.Categorical(probs=[0.25, 0.75])
    density = 0.25 * stats.norm.pdf(1) + 0.75 * stats.norm(4, 2).pdf(1)
    for mixture in (
        D.Mixture(weights, [D.Normal(0.0, 1.0), D.Normal(4.0, 2.0)]),
        D.MixtureSameFamily(weights, D.Normal([0.0, 4.0], [1.0, 2.0])),
    ):
        assert_close(run([mixture.prob(1.0), mixture.variance()]), [density, 6.25])
        assert_close(run(mixture.sample(20000, seed=1)).mean(), 3, atol=0.06)


def test_relaxed_samples_have_gradients_and_follow_the_logits():
    logits = tf.log([0.2, 0.8])
    draws = D.RelaxedOneHotCategorical(0.1, logits).sample(5000, seed=1)
    values, [gradient] = run([draws, tf.gradients(draws[:, 1], logits)])
    assert_close(values.argmax(1).mean(), 0.8, atol=0.03)
    assert gradient[1] > 0 > gradient[0]


def test_early_spellings_copies_and_validation():
    normal = D.Normal(mu=tf.zeros([2]), sigma=2.0)
    assert normal.sample_n(3).shape == [3, 2]
    assert_close(run(normal.copy(scale=3.0).std()), [3.0, 3.0])
    with pytest.raises(tf.errors.InvalidArgumentError, match="x > 0"):
        D.Normal(0.0, -1.0, validate_args=True)
    with pytest.raises(NotImplementedError, match="No KL"):
        D.kl_divergence(normal, D.Uniform())


def test_a_transformed_normal_is_log_normal():
    bijector = D.bijectors.Chain([D.bijectors.Exp(), D.bijectors.AffineScalar(1.0, 2.0)])
    ours = D.TransformedDistribution(D.Normal(0.0, 1.0), bijector, event_shape=[2])
    draws = ours.sample(3, seed=1)
    values, logs = run([draws, ours.log_prob(draws)])
    assert_close(logs, stats.lognorm(2, scale=np.e).logpdf(values).sum(1))


@pytest.mark.parametrize("upper", [False, True])
def test_filling_a_triangle_can_be_undone(session, upper):
    helpers, vectors = tf.contrib.distributions, np.arange(20.0).reshape(2, 10)
    back = helpers.fill_triangular_inverse(helpers.fill_triangular(vectors, upper), upper)
    np.testing.assert_array_equal(session.run(back), vectors)


def test_helpers_for_the_authors_of_distributions(session):
    from evergraph.v1.python.ops.distributions import util

    signed = util.reduce_weighted_logsumexp([900.0, 900.0], [1.0, -3.0], return_sign=True)
    assert session.run(signed) == pytest.approx((900 + np.log(2), -1))
    assert session.run(util.get_logits_and_probs(probs=0.5)) == (0, 0.5)
    assert session.run(util.log_combinations(4.0, [2.0, 2.0])) == pytest.approx(np.log(6))
    assert util.rotate_transpose(tf.zeros([1, 2, 3]), 1).shape.as_list() == [3, 1, 2]
    assert (lambda a, **rest: util.parent_frame_arguments())(1, b=2) == {"a": 1, "b": 2}


def test_special_functions_agree_with_scipy(session):
    import scipy.special

    from evergraph.v1.python.ops.distributions import special_math

    x = np.array([0.01, 0.3, 0.9])
    for name in "erfinv", "log_ndtr", "ndtr", "ndtri":
        found = session.run(getattr(special_math, name)(x))
        np.testing.assert_allclose(found, getattr(scipy.special, name)(x))

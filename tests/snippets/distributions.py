"""The distributions that only tf.contrib has."""

from snippets.inputs import image, tf, w

distributions = tf.contrib.distributions


def cauchy():
    d = distributions.Cauchy(w(2, 3), image(3, seed=4) + 0.1)
    v = w(3, seed=7) * 4
    return [d.log_prob(v), d.cdf(v), d.log_cdf(v), d.survival_function(v), d.entropy(), d.mode()]


def cauchy_quantile():
    return distributions.Cauchy(w(2, 3), image(3, seed=4) + 0.1).quantile(image(3, seed=5) * 0.9)


def half_normal():
    d = distributions.HalfNormal(image(2, 3) + 0.2)
    v = image(3, seed=5) * 0.9
    return [
        d.prob(v),
        d.log_prob(v),
        d.cdf(v),
        d.quantile(v),
        d.survival_function(v),
        d.entropy(),
        d.mean(),
        d.variance(),
        d.stddev(),
    ]


def half_normal_below_zero():
    d = distributions.HalfNormal(image(2, 3) + 0.2)
    v = -0.5
    return [d.prob(v), d.cdf(v)]


def chi2():
    d = distributions.Chi2(image(2, 3) + 0.2)
    v = image(3, seed=4) + 0.1
    return [d.log_prob(v), d.cdf(v), d.entropy(), d.mean(), d.variance()]


def chi2_with_abs_df():
    d = distributions.Chi2WithAbsDf([-3.5, 4.2])
    v = 1.5
    return [d.log_prob(v), d.mean(), d.mode()]


def inverse_gamma():
    d = distributions.InverseGamma(image(2, 3) + 0.2 + 2, image(3, seed=4) + 0.1)
    v = image(3, seed=5) * 0.9
    return [d.log_prob(v), d.cdf(v), d.entropy(), d.mean(), d.variance(), d.mode()]


def kumaraswamy():
    d = distributions.Kumaraswamy(image(2, 3) + 0.2 + 1, image(3, seed=4) + 0.1 + 1)
    v = image(3, seed=5) * 0.9
    return [d.log_prob(v), d.cdf(v), d.mean(), d.variance(), d.mode()]


def binomial_of_logits():
    d = distributions.Binomial(5.0, logits=w(3))
    v = [[0.0, 1.0, 4.0], [2.0, 3.0, 5.0]]
    return [d.log_prob(v), d.cdf(v), d.mean(), d.variance(), d.mode()]


def binomial_of_probs():
    d = distributions.Binomial([[5.0], [7.0]], probs=image(3, seed=5) * 0.9)
    v = [[0.0, 1.0, 4.0], [2.0, 3.0, 5.0]]
    return [d.prob(v), d.mean(), d.stddev()]


def geometric_of_logits():
    d = distributions.Geometric(logits=w(3))
    v = [[0.0, 1.0, 4.0], [2.0, 3.0, 5.0]]
    return [d.log_prob(v), d.cdf(v), d.entropy(), d.mean(), d.variance(), d.mode()]


def geometric_that_is_certain():
    d = distributions.Geometric(probs=[1.0, 0.5])
    v = [0.0, 2.0]
    return [d.prob(v), d.cdf(v), d.mean()]


def negative_binomial():
    d = distributions.NegativeBinomial(image(2, 3) + 3, logits=w(2, 3))
    v = [[0.0, 1.0, 4.0], [2.0, 3.0, 5.0]]
    return [d.log_prob(v), d.cdf(v), d.mean(), d.variance(), d.mode()]


def deterministic_with_tolerances():
    d = distributions.Deterministic([1.0, 2.0, 3.0], atol=0.1, rtol=0.05)
    v = [[1.14, 2.3, 2.8], [0.8, 1.85, 3.0]]
    return [d.prob(v), d.cdf(v), d.mean(), d.variance(), d.mode(), d.sample()]


def vector_deterministic():
    d = distributions.VectorDeterministic([[1.0, 2.0], [3.0, 4.0]])
    v = [1.0, 2.0]
    return [d.prob(v), d.mean(), d.variance(), d.sample()]


def quantized_distribution():
    d = distributions.QuantizedDistribution(distributions.Normal(w(3) + 2, 2.0))
    v = [[0.0, 1.0, 4.0], [2.0, 3.0, 5.0]]
    return [
        d.log_prob(v),
        d.prob(v),
        d.cdf(v),
        d.log_cdf(v),
        d.survival_function(v),
        d.log_survival_function(v),
    ]


def quantized_logistic_with_bounds():
    d = distributions.QuantizedDistribution(
        distributions.Logistic(w(3) + 2, 2.0), low=0.0, high=5.0
    )
    v = [[0.0, 1.0, 4.0], [2.0, 3.0, 5.0]]
    return [d.prob(v), d.cdf(v), d.survival_function(v)]


def quantized_log_prob_at_the_bounds():
    return distributions.QuantizedDistribution(
        distributions.Logistic(w(3), 2.0), low=0.0, high=5.0
    ).log_prob([0.0, 2.0, 5.0])


def quantized_between_whole_numbers():
    d = distributions.QuantizedDistribution(distributions.Normal(w(3), 2.0))
    v = [0.5, -1.2, 2.7]
    return [d.cdf(v), d.survival_function(v)]


def quantized_samples():
    return distributions.QuantizedDistribution(
        distributions.Normal([0.0, 1.0], 9.0), low=-4.0, high=5.0
    ).sample(6, seed=3)


def seeded_samples():
    return [
        distributions.Cauchy([0.0, 1.0], 2.0).sample(3, seed=3),
        distributions.HalfNormal([1.0, 2.0]).sample(3, seed=4),
        distributions.Geometric(probs=[0.1, 0.3]).sample(5, seed=5),
        distributions.Kumaraswamy([1.0, 2.0], 3.0).sample(3, seed=6),
    ]


def beta_with_softplus():
    d = distributions.BetaWithSoftplusConcentration(w(2, 3), w(3, seed=2))
    v = image(3, seed=5) * 0.9
    return [d.log_prob(v), d.mean()]


def gamma_with_softplus():
    d = distributions.GammaWithSoftplusConcentrationRate(w(2, 3), w(3, seed=2))
    v = image(3, seed=5) * 0.9
    return [d.log_prob(v), d.mean()]


def inverse_gamma_with_softplus():
    d = distributions.InverseGammaWithSoftplusConcentrationRate(w(2, 3), w(3, seed=2))
    v = image(3, seed=5) * 0.9
    return [d.log_prob(v), d.mode()]


def exponential_with_softplus():
    d = distributions.ExponentialWithSoftplusRate(w(2, 3))
    v = image(3, seed=5) * 0.9
    return [d.log_prob(v), d.mean()]


def laplace_with_softplus():
    d = distributions.LaplaceWithSoftplusScale(w(2, 3), w(3, seed=2))
    v = image(3, seed=5) * 0.9
    return [d.log_prob(v), d.stddev()]


def student_t_with_softplus():
    d = distributions.StudentTWithAbsDfSoftplusScale([-3.5, 4.2, 5.0], w(2, 3), w(3, seed=2))
    v = image(3, seed=5) * 0.9
    return [d.log_prob(v), d.variance()]

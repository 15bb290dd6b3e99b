import numpy as np
import pytest

import evergraph.v1 as tf

training, distributions = tf.contrib.training, tf.contrib.distributions


def run(fetches):
    with tf.train.SingularMonitoredSession() as session:
        return session.run(fetches)


@pytest.mark.parametrize("init_probs", [None, [0.75, 0.25]])
def test_stratified_sample_gives_the_target_mix(init_probs):
    tf.set_random_seed(1)
    labels = tf.constant([0, 0, 0, 1] * 100)
    [data], drawn = run(
        training.stratified_sample([labels * 2], labels, [0.2, 0.8], 900, init_probs, True)
    )
    assert drawn.mean() == pytest.approx(0.8, abs=0.06)
    assert (data == drawn * 2).all()


def test_stratified_sample_refuses_shares_that_do_not_sum_to_one():
    with pytest.raises(ValueError, match="target_probs"):
        training.stratified_sample([1.0], 0, [0.5, 0.4], 2)


def test_rejection_sample_drops_what_has_no_chance():
    [kept] = run(training.rejection_sample([tf.range(4)], lambda x: x[0] % 2, 6, enqueue_many=True))
    assert list(kept) == [1, 3] * 3


def test_rows_are_repeated_at_their_rates():
    rows = tf.range(3)
    [plain], ([weighted], rates) = run(
        [
            training.resample_at_rate([rows], [0.0, 400.0, 900.0], seed=1),
            training.weighted_resample([rows], [0.0, 1.0, 2.0], 500.0, seed=1),
        ]
    )
    assert list(np.bincount(plain)) == pytest.approx([0, 400, 900], rel=0.15)
    assert list(np.bincount(weighted)) == pytest.approx([0, 500, 1000], rel=0.15)
    np.testing.assert_allclose(rates, weighted * 500, rtol=1e-3)


@pytest.mark.parametrize(
    "make",
    [
        lambda: distributions.Binomial([3.0, 9.0], probs=0.3),
        lambda: distributions.NegativeBinomial([3.0, 9.0], probs=0.3),
        lambda: distributions.InverseGamma([12.0, 20.0], 3.0),
        lambda: distributions.Chi2([2.0, 5.0]),
    ],
)
def test_draws_have_the_stated_moments(make):
    each = make()
    draws, mean, variance = run([each.sample(8000, seed=1), each.mean(), each.variance()])
    np.testing.assert_allclose(draws.mean(0), mean, rtol=0.05)
    np.testing.assert_allclose(draws.var(0), variance, rtol=0.15)


def test_kumaraswamy_entropy_is_the_mean_surprise_of_its_draws():
    each = distributions.Kumaraswamy(2.0, 5.0)
    entropy, logs = run([each.entropy(), each.log_prob(each.sample(8000, seed=1))])
    assert entropy == pytest.approx(-logs.mean(), abs=0.02)

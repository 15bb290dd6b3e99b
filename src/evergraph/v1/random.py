"""tf.random."""

from evergraph.ops import (
    all_candidate_sampler,
    categorical,
    fixed_unigram_candidate_sampler,
    get_seed,
    learned_unigram_candidate_sampler,
    log_uniform_candidate_sampler,
    multinomial,
    random_gamma as gamma,
    random_normal as normal,
    random_poisson as poisson,
    random_shuffle as shuffle,
    random_uniform as uniform,
    set_random_seed,
    stateless_categorical,
    stateless_multinomial,
    stateless_random_normal as stateless_normal,
    stateless_random_uniform as stateless_uniform,
    stateless_truncated_normal,
    truncated_normal,
    uniform_candidate_sampler,
)

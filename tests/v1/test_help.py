import functools

import pytest

import evergraph.v1 as tf

MOST_USED = """Session Session.run get_variable placeholder constant reshape concat add sqrt
    reduce_mean cond while_loop nn.conv2d nn.dynamic_rnn layers.dense layers.conv2d
    train.AdamOptimizer train.Optimizer.minimize summary.scalar data.Dataset.map"""


@pytest.mark.parametrize("name", MOST_USED.split())
def test_help_says_what_a_name_is_for(name):
    assert functools.reduce(getattr, name.split("."), tf).__doc__

"""Runs a graph on the ordinary kernels and compiled, and compares the two."""

import contextlib
import os
from unittest import mock

import numpy as np
from checks import assert_close

import evergraph.v1 as tf
from evergraph.base import nest
from evergraph.runtime.compiler.specialization import Specialization


def session_in(mode):
    with mock.patch.dict(os.environ, EVERGRAPH_COMPILE=mode):
        return tf.Session()


@contextlib.contextmanager
def native_runs():
    """Gives a list that grows by one for each native call."""
    runs, original = [], Specialization.run

    def counted(self, *arguments):
        runs.append(self)
        return original(self, *arguments)

    with mock.patch.object(Specialization, "run", counted):
        yield runs


def results_in(mode, fetches, feeds):
    with session_in(mode) as session:
        for variable in tf.global_variables():
            session.run(variable.initializer)
        with native_runs() as runs:
            results = [session.run(fetches, feed) for feed in feeds]
        return [results, session.run(tf.global_variables())], len(runs)


def check_compiled(fetches, feeds=(None,), calls_per_run=None, rtol=1e-4, atol=1e-5):
    """The fetches and all variables agree after each feed has been run in turn."""
    plain, _ = results_in("never", fetches, feeds)
    compiled, calls = results_in("always", fetches, feeds)
    for actual, expected in zip(nest.flatten(compiled), nest.flatten(plain), strict=True):
        assert np.asarray(actual).dtype == np.asarray(expected).dtype
        assert_close(actual, expected, rtol, atol)
    if calls_per_run is not None:
        assert calls == calls_per_run * len(feeds)
    return calls

"""Runs a graph on the ordinary kernels and on each back end, and compares the results."""

import contextlib
import os
from unittest import mock

import numpy as np
from checks import assert_close

import evergraph.v1 as tf
from evergraph.base import nest
from evergraph.compiler.specialization import Specialization


def session_in(mode, backend="auto"):
    with mock.patch.dict(os.environ, EVERGRAPH_COMPILE=mode, EVERGRAPH_BACKEND=backend):
        # Where there is a GPU, its compiled code too is held to the CPU's ordinary kernels.
        return tf.Session(config=tf.ConfigProto(device_count={"GPU": 0} if mode == "never" else {}))


@contextlib.contextmanager
def native_runs():
    """Gives a list that grows by one for each native call."""
    runs = []

    def counted(method):
        def call(self, *arguments):
            runs.append(self)
            return method(self, *arguments)

        return call

    methods = {name: counted(getattr(Specialization, name)) for name in ("run", "repeat")}
    with mock.patch.multiple(Specialization, **methods):
        yield runs


@contextlib.contextmanager
def compilations():
    """Gives a list that gets the hints of the symbols of each trace that becomes code."""
    traces, original = [], Specialization.__init__

    def counted(self, tracer, *arguments):
        original(self, tracer, *arguments)
        traces.append([symbol.hint for symbol in tracer.symbols.symbols])

    with mock.patch.object(Specialization, "__init__", counted):
        yield traces


def results_in(mode, fetches, feeds, backend="auto"):
    with session_in(mode, backend) as session:
        for variable in tf.global_variables():
            session.run(variable.initializer)
        with native_runs() as runs:
            results = [session.run(fetches, feed) for feed in feeds]
        return [results, session.run(tf.global_variables())], len(runs)


def check_compiled(fetches, feeds=(None,), calls_per_run=None, rtol=1e-4, atol=1e-5, mode="always"):
    """The fetches and all variables agree after each feed has been run in turn."""
    plain, _ = results_in("never", fetches, feeds)
    for backend in ("torch", "auto"):
        compiled, calls = results_in(mode, fetches, feeds, backend)
        for actual, expected in zip(nest.flatten(compiled), nest.flatten(plain), strict=True):
            assert np.asarray(actual).dtype == np.asarray(expected).dtype
            assert_close(actual, expected, rtol, atol)
    if calls_per_run is not None:
        assert calls == calls_per_run * len(feeds)
    return calls

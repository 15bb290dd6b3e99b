"""`tf.test.TestCase`: a fresh seeded graph for each test, sessions, and assertions on arrays."""

import contextlib
import random
import re
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from absl.testing import absltest
from google.protobuf import text_format

from evergraph.base import errors, nest
from evergraph.formats import protos
from evergraph.graph import (
    DeviceSpec,
    Tensor,
    get_default_graph,
    get_default_session,
    is_tensor,
    reset_default_graph,
)
from evergraph.session.session import Session
from evergraph.testing.helpers import get_temp_dir

_SEED = 87654321


class _CheckedThread(threading.Thread):
    """Joining it fails the test if its function raised."""

    _failure: Exception | None = None

    def run(self) -> None:
        try:
            super().run()
        except Exception as error:
            self._failure = error

    def join(self, timeout: float | None = None) -> None:
        super().join(timeout)
        if self._failure is not None:
            raise AssertionError(f"Error in checkedThread: {self._failure}") from self._failure


class TestCase(absltest.TestCase):
    _cached_session: Session | None = None
    _temp_dir: str | None = None

    def setUp(self) -> None:
        super().setUp()
        random.seed(_SEED)
        np.random.seed(_SEED)
        reset_default_graph()
        get_default_graph().seed = _SEED

    def get_temp_dir(self) -> str:
        self._temp_dir = self._temp_dir or tempfile.mkdtemp(dir=get_temp_dir())
        return self._temp_dir

    @staticmethod
    def _new_session(graph: Any, config: Any, force_gpu: bool) -> Session:
        config = config or protos.ConfigProto(allow_soft_placement=not force_gpu)
        return Session(graph=graph, config=config)

    @staticmethod
    @contextlib.contextmanager
    def _using(session: Session, use_gpu: bool, force_gpu: bool) -> Iterator[Session]:
        place = "/device:GPU:0" if force_gpu else "" if use_gpu else "/device:CPU:0"
        with session.graph.as_default(), session.as_default(), session.graph.device(place):
            yield session

    @contextlib.contextmanager
    def session(
        self, graph: Any = None, config: Any = None, use_gpu: bool = False, force_gpu: bool = False
    ) -> Iterator[Session]:
        with (
            self._new_session(graph, config, force_gpu) as made,
            self._using(made, use_gpu, force_gpu),
        ):
            yield made

    def cached_session(
        self, graph: Any = None, config: Any = None, use_gpu: bool = False, force_gpu: bool = False
    ) -> contextlib.AbstractContextManager[Session]:
        """The same session each time within one test."""
        if self._cached_session is None:
            self._cached_session = self._new_session(graph, config, force_gpu)
            self._cached_config = config
            self.addCleanup(self._cached_session.close)
        elif graph not in (None, self._cached_session.graph):
            raise ValueError("The cached session has another graph. Use self.session(graph).")
        elif config not in (None, self._cached_config):
            raise ValueError("The cached session has another config. Use self.session(config=...).")
        return self._using(self._cached_session, use_gpu, force_gpu)

    def test_session(
        self, graph: Any = None, config: Any = None, use_gpu: bool = False, force_gpu: bool = False
    ) -> contextlib.AbstractContextManager[Session]:
        if self.id().endswith(".test_session"):
            self.skipTest("Not a test.")
        make = self.cached_session if graph is None else self.session
        return make(graph, config, use_gpu, force_gpu)

    def evaluate(self, tensors: Any) -> Any:
        if (session := get_default_session()) is not None:
            return session.run(tensors)
        with self.cached_session() as session:
            return session.run(tensors)

    def checkedThread(self, target: Any, args: Any = None, kwargs: Any = None) -> threading.Thread:
        return _CheckedThread(target=target, args=args or (), kwargs=kwargs)

    def _array(self, value: Any) -> np.ndarray:
        if nest.is_sequence(value) and any(map(is_tensor, nest.flatten(value))):
            return np.asarray([self._array(each) for each in value])
        return np.asarray(self.evaluate(value) if is_tensor(value) else value)

    _GetNdArray = _array

    def _pairs(self, a: Any, b: Any, msg: Any) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The arrays that stand in the same places of two structures."""
        if isinstance(a, Mapping) or isinstance(b, Mapping):
            self.assertCountEqual(a.keys(), b.keys(), msg)
            parts = [(a[key], b[key]) for key in a]
        else:
            try:
                arrays = self._array(a), self._array(b)
            except ValueError:  # The parts have different shapes.
                self.assertEqual(len(a), len(b), msg)
                parts = list(zip(a, b))
            else:
                self.assertEqual(arrays[0].shape, arrays[1].shape, f"Shape mismatch. {msg or ''}")
                parts = []
                yield arrays
        for left, right in parts:
            yield from self._pairs(left, right, msg)

    def assertAllClose(
        self, a: Any, b: Any, rtol: float = 1e-6, atol: float = 1e-6, msg: Any = None
    ) -> None:
        for left, right in self._pairs(a, b, msg):
            # NumPy's own assertion cannot word a tolerance that is an array.
            if not np.allclose(left, right, rtol, atol, equal_nan=True):
                np.testing.assert_allclose(
                    left, right, np.min(rtol), np.min(atol), err_msg=msg or ""
                )

    def assertAllCloseAccordingToType(
        self,
        a: Any,
        b: Any,
        rtol: float = 1e-6,
        atol: float = 1e-6,
        float_rtol: float = 1e-6,
        float_atol: float = 1e-6,
        half_rtol: float = 1e-3,
        half_atol: float = 1e-3,
        msg: Any = None,
    ) -> None:
        a, b = self._array(a), self._array(b)
        names = {a.dtype.name, b.dtype.name}
        if names & {"float32", "complex64"}:
            rtol, atol = max(rtol, float_rtol), max(atol, float_atol)
        if "float16" in names:
            rtol, atol = max(rtol, half_rtol), max(atol, half_atol)
        self.assertAllClose(a, b, rtol, atol, msg)

    def assertNotAllClose(self, a: Any, b: Any, **kwargs: Any) -> None:
        with self.assertRaises(AssertionError, msg="The two values are close at all elements"):
            self.assertAllClose(a, b, **kwargs)

    def _as_lists(self, value: Any) -> Any:
        if is_tensor(value) or is_tensor(getattr(value, "row_splits", None)):
            value = self.evaluate(value)
        if hasattr(value, "row_splits"):
            return value.to_list()
        return list(map(self._as_lists, value)) if isinstance(value, list | np.ndarray) else value

    def assertAllEqual(self, a: Any, b: Any, msg: Any = None) -> None:
        if hasattr(a, "row_splits") or hasattr(b, "row_splits"):  # Ragged.
            self.assertEqual(self._as_lists(a), self._as_lists(b), msg)
            return
        if isinstance(a, list) and isinstance(b, list) and [*map(id, a)] == [*map(id, b)]:
            return  # Lists of the same variables, which need have no values.
        for left, right in self._pairs(a, b, msg):
            np.testing.assert_array_equal(left, right, msg or "")

    def assertNotAllEqual(self, a: Any, b: Any, msg: Any = None) -> None:
        with self.assertRaises(AssertionError, msg=msg or "The two values are equal everywhere"):
            self.assertAllEqual(a, b)

    def assertNear(self, f1: Any, f2: Any, err: float, msg: Any = None) -> None:
        self.assertTrue(f1 == f2 or abs(f1 - f2) <= err, f"{f1} != {f2} +/- {err} {msg or ''}")

    def assertArrayNear(self, farray1: Any, farray2: Any, err: float, msg: Any = None) -> None:
        self.assertEqual(len(farray1), len(farray2), msg)
        for left, right in zip(farray1, farray2):
            self.assertNear(float(left), float(right), err, msg)

    def assertNDArrayNear(self, ndarray1: Any, ndarray2: Any, err: float, msg: Any = None) -> None:
        self.assertLess(np.linalg.norm(self._array(ndarray1) - self._array(ndarray2)), err, msg)

    def assertAllGreater(self, a: Any, comparison_target: Any) -> None:
        self.assertGreater(self._array(a).min(), comparison_target)

    def assertAllLess(self, a: Any, comparison_target: Any) -> None:
        self.assertLess(self._array(a).max(), comparison_target)

    def assertAllGreaterEqual(self, a: Any, comparison_target: Any) -> None:
        self.assertGreaterEqual(self._array(a).min(), comparison_target)

    def assertAllLessEqual(self, a: Any, comparison_target: Any) -> None:
        self.assertLessEqual(self._array(a).max(), comparison_target)

    def assertAllInRange(
        self,
        target: Any,
        lower_bound: Any,
        upper_bound: Any,
        open_lower_bound: bool = False,
        open_upper_bound: bool = False,
    ) -> None:
        target = self._array(target)
        above = self.assertAllGreater if open_lower_bound else self.assertAllGreaterEqual
        below = self.assertAllLess if open_upper_bound else self.assertAllLessEqual
        above(target, lower_bound)
        below(target, upper_bound)

    def assertAllInSet(self, target: Any, expected_set: Any) -> None:
        self.assertEmpty(np.setdiff1d(self._array(target), list(expected_set)))

    def assertDTypeEqual(self, target: Any, expected_dtype: Any) -> None:
        self.assertEqual(self._array(target).dtype, expected_dtype)

    def assertShapeEqual(self, np_array: Any, tf_tensor: Tensor, msg: Any = None) -> None:
        self.assertEqual(list(np_array.shape), tf_tensor.shape.as_list(), msg)

    def assertDeviceEqual(self, device1: Any, device2: Any, msg: Any = None) -> None:
        first, second = (DeviceSpec.from_string(each or "") for each in (device1, device2))
        self.assertEqual(first.to_string(), second.to_string(), msg)

    def assertProtoEquals(self, expected: Any, message: Any, msg: Any = None) -> None:
        if isinstance(expected, str):
            expected = text_format.Merge(expected, type(message)())
        self.assertMultiLineEqual(str(expected), str(message), msg)

    @contextlib.contextmanager
    def assertRaisesWithPredicateMatch(  # type: ignore[override]
        self, exception_type: Any, expected_err_re_or_predicate: str | Callable[[Any], bool]
    ) -> Iterator[None]:
        wanted = expected_err_re_or_predicate
        with self.assertRaises(exception_type) as caught:
            yield
        error = caught.exception
        matches = wanted(error) if callable(wanted) else re.search(wanted, str(error))
        self.assertTrue(matches, f"{error!s} does not match {wanted}")

    def assertRaisesOpError(self, expected_err_re_or_predicate: Any) -> Any:
        return self.assertRaisesWithPredicateMatch(errors.OpError, expected_err_re_or_predicate)

    # Names that unittest has since dropped.
    assertEquals = absltest.TestCase.assertEqual
    assertNotEquals = absltest.TestCase.assertNotEqual
    assertAlmostEquals = absltest.TestCase.assertAlmostEqual
    assertItemsEqual = absltest.TestCase.assertCountEqual
    assertRaisesRegexp = absltest.TestCase.assertRaisesRegex
    assertRegexpMatches = absltest.TestCase.assertRegex

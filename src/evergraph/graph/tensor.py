"""Tensor: one output of an operation."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from evergraph.base import callsite
from evergraph.base.dtypes import DType
from evergraph.base.errors import OperatorNotAllowedInGraphError
from evergraph.graph.defaults import session_for
from evergraph.graph.shapes import TensorShape

if TYPE_CHECKING:
    from evergraph.graph.graph import Graph
    from evergraph.graph.operation import Operation

_UNKNOWN = TensorShape(None)
_BINARY = "add and div floordiv matmul mod mul or pow sub truediv xor"


class Operators:
    """A base for what takes part in arithmetic. `ops/` attaches the operators to this class."""

    # Makes `array + tensor` reach the tensor's operator instead of looping over the array.
    __array_priority__ = 100

    if TYPE_CHECKING:
        _ATTACHED: Any = None
        __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _ATTACHED
        __truediv__ = __rtruediv__ = __floordiv__ = __rfloordiv__ = _ATTACHED
        __mod__ = __rmod__ = _ATTACHED
        __pow__ = __rpow__ = __matmul__ = __rmatmul__ = _ATTACHED
        __neg__ = __abs__ = __invert__ = _ATTACHED
        __and__ = __rand__ = __or__ = __ror__ = __xor__ = __rxor__ = __getitem__ = _ATTACHED
        __lt__ = __le__ = __gt__ = __ge__ = _ATTACHED


class Tensor(Operators):
    """A value that an op computes when the graph runs."""

    # Libraries copy these methods to classes of their own that stand for tensors.
    OVERLOADABLE_OPERATORS = {
        *(f"__{side}{name}__" for name in _BINARY.split() for side in ("", "r")),
        *(f"__{name}__" for name in ("abs", "ge", "getitem", "gt", "invert", "le", "lt", "neg")),
    }

    def __init__(self, op: "Operation", value_index: int, dtype: DType) -> None:
        self.op = op
        self.value_index = value_index
        self.dtype = dtype
        self._shape = _UNKNOWN
        self._consumers: list[Operation] = []

    @property
    def graph(self) -> "Graph":
        return self.op.graph

    @property
    def name(self) -> str:
        return f"{self.op.name}:{self.value_index}"

    @property
    def device(self) -> str:
        return self.op.device

    @property
    def shape(self) -> TensorShape:
        return self._shape

    def get_shape(self) -> TensorShape:
        """What is known of the shape before a run. `tf.shape` gives it during one."""
        return self._shape

    def set_shape(self, shape: Any) -> None:
        """Adds to what is known of the shape. It changes no value; `tf.reshape` does that."""
        if isinstance(shape, list | tuple):
            shape = [None if isinstance(size, int) and size == -1 else size for size in shape]
        shape = TensorShape(shape)
        if not self._shape.is_compatible_with(shape):
            same_rank = shape.rank == self._shape.rank
            problem = "Dimensions must be equal" if same_rank else "Shapes must be equal rank"
            raise ValueError(
                f"{problem} for '{self.name}'. Shapes {self._shape} and {shape} are not compatible."
            )
        self._shape = self._shape.merge_with(shape)

    def _shape_as_list(self) -> list[Any] | None:
        return self._shape.as_list() if self._shape else None

    def _shape_tuple(self) -> tuple[Any, ...] | None:
        return self._shape.sizes

    def _rank(self) -> int | None:
        return self._shape.rank

    def consumers(self) -> list["Operation"]:
        return list(self._consumers)

    def eval(self, feed_dict: Any = None, session: Any = None) -> Any:
        """This tensor's value, from a run of `session` or of the default one."""
        return session_for(self, session).run(self, feed_dict)

    def __iter__(self) -> Iterator["Tensor"]:
        # Programs tell a tensor from a list by this refusal. Builders may unpack a short vector.
        sizes = self._shape.sizes
        if not sizes or sizes[0] is None or callsite.called_by_program():
            raise OperatorNotAllowedInGraphError(
                f"Tensor objects are not iterable: iterating over `tf.Tensor` is not allowed, and "
                f"{self} is one. Split it with tf.unstack, or loop over it with tf.map_fn."
            )
        return (self[index] for index in range(sizes[0]))

    def __bool__(self) -> bool:
        raise OperatorNotAllowedInGraphError(
            "Using a `tf.Tensor` as a Python `bool` is not allowed: it has no value until the "
            "graph runs. Test `t is not None` for presence, and use tf.cond or tf.where to branch "
            "on it."
        )

    __nonzero__ = __bool__

    def _as_tf_output(self) -> "Tensor":
        return self

    def __str__(self) -> str:
        shape = f", shape={self._shape}" if self._shape else ""
        device = f", device={self.device}" if self.device else ""
        return f'Tensor("{self.name}"{shape}, dtype={self.dtype.name}{device})'

    def __repr__(self) -> str:
        return f"<tf.Tensor '{self.name}' shape={self._shape} dtype={self.dtype.name}>"

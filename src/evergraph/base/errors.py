"""The errors that a run raises, under TensorFlow's class names and status codes."""

from typing import Any

OK = 0
CANCELLED = 1
UNKNOWN = 2
INVALID_ARGUMENT = 3
DEADLINE_EXCEEDED = 4
NOT_FOUND = 5
ALREADY_EXISTS = 6
PERMISSION_DENIED = 7
RESOURCE_EXHAUSTED = 8
FAILED_PRECONDITION = 9
ABORTED = 10
OUT_OF_RANGE = 11
UNIMPLEMENTED = 12
INTERNAL = 13
UNAVAILABLE = 14
DATA_LOSS = 15
UNAUTHENTICATED = 16

_CLASS_OF_CODE: dict[int, type["OpError"]] = {}


class OpError(Exception):
    """A failure while running an op. Raise one with `NotFoundError.of("why")`."""

    error_code = UNKNOWN

    def __init_subclass__(cls, code: int | None = None) -> None:
        if code is not None:
            cls.error_code = code
            _CLASS_OF_CODE[code] = cls

    def __init__(self, node_def: Any, op: Any, message: str, error_code: int | None = None) -> None:
        super().__init__(node_def, op, message)
        self._node_def = node_def
        self.op = op
        self.message = message
        if error_code is not None:
            self.error_code = error_code

    @classmethod
    def of(cls, message: str) -> "OpError":
        """The error with no op yet: the runtime adds the one that was running."""
        return cls(None, None, message)

    @property
    def node_def(self) -> Any:
        if self._node_def is None and self.op is not None:
            return self.op.node_def
        return self._node_def

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (None, None, self.message, self.error_code)

    def __str__(self) -> str:
        return self.message


class CancelledError(OpError, code=CANCELLED):
    """The session or queue was closed under a waiting op."""


class UnknownError(OpError, code=UNKNOWN):
    """A failure that fits no other class."""


class InvalidArgumentError(OpError, code=INVALID_ARGUMENT):
    """An op was given values that it cannot work on."""


class DeadlineExceededError(OpError, code=DEADLINE_EXCEEDED):
    """The run outlasted its timeout."""


class NotFoundError(OpError, code=NOT_FOUND):
    """A file, key or resource does not exist."""


class AlreadyExistsError(OpError, code=ALREADY_EXISTS):
    """What was to be created is there already."""


class PermissionDeniedError(OpError, code=PERMISSION_DENIED):
    """The caller may not do this."""


class ResourceExhaustedError(OpError, code=RESOURCE_EXHAUSTED):
    """Memory or disk space ran out."""


class FailedPreconditionError(OpError, code=FAILED_PRECONDITION):
    """Something had to happen first, such as initializing a variable."""


class AbortedError(OpError, code=ABORTED):
    """A concurrent event, such as a server's restart, ended the run."""


class OutOfRangeError(OpError, code=OUT_OF_RANGE):
    """The input has ended."""


class UnimplementedError(OpError, code=UNIMPLEMENTED):
    """The op does not support these arguments."""


class InternalError(OpError, code=INTERNAL):
    """An invariant of the runtime was broken."""


class UnavailableError(OpError, code=UNAVAILABLE):
    """A task cannot be reached."""


class DataLossError(OpError, code=DATA_LOSS):
    """A file is damaged or truncated."""


class UnauthenticatedError(OpError, code=UNAUTHENTICATED):
    """The caller's credentials were refused."""


class OperatorNotAllowedInGraphError(TypeError):
    """Python asked a tensor for something that only its value could tell."""


class InaccessibleTensorError(ValueError):
    """A tensor of a branch or loop was fetched."""


def exception_type_from_error_code(error_code: int) -> type[OpError]:
    return _CLASS_OF_CODE[error_code]


def error_code_from_exception_type(cls: type[OpError]) -> int:
    return cls.error_code

"""The declared reasons for leaving work to the plain kernels. Any other error is a fault."""


class Unsupported(Exception):
    """The compiler cannot do this. The message completes "not compiled: ..."."""


class Misfit(Unsupported):
    """These shapes are wrong, or too odd. Others may compile."""


class NeedsFixedSize(Unsupported):
    def __init__(self) -> None:
        super().__init__("it needs a fixed size, and the size changes")


def expect(holds: bool, otherwise: str = "shapes that do not fit") -> None:
    if not holds:
        raise Misfit(otherwise)

"""SaveSliceInfo: which part of a larger variable a variable is."""

from typing import Any

from evergraph.formats import protos


def with_scope(name: str, scope: str | None) -> str:
    return f"{scope}/{name}" if scope else name


def without_scope(name: str, scope: str | None) -> str:
    return name.removeprefix(scope.rstrip("/") + "/") if scope else name


def _marked(name: str) -> tuple[str, str]:
    """The mark of a control input or a colocation, if there is one, and the name after it."""
    mark = next(each for each in ("^", "loc:@", "") if name.startswith(each))
    return mark, name.removeprefix(mark)


def prepend_name_scope(name: str, import_scope: str | None) -> str:
    mark, bare = _marked(name)
    return mark + with_scope(bare, import_scope and import_scope.rstrip("/"))


def strip_name_scope(name: str, export_scope: str | None) -> str:
    mark, bare = _marked(name)
    return mark + without_scope(bare, export_scope)


class SaveSliceInfo:
    def __init__(
        self,
        full_name: Any = None,
        full_shape: Any = None,
        var_offset: Any = None,
        var_shape: Any = None,
        save_slice_info_def: Any = None,
        import_scope: str | None = None,
    ) -> None:
        if (proto := save_slice_info_def) is not None:
            full_name = with_scope(proto.full_name, import_scope)
            full_shape, var_offset = list(proto.full_shape), list(proto.var_offset)
            var_shape = list(proto.var_shape)
        self.full_name = full_name
        self.full_shape = full_shape
        self.var_offset = var_offset
        self.var_shape = var_shape

    @property
    def spec(self) -> str:
        """The slice as checkpoints spell it: "7 2 0,3:0,2"."""
        sizes = " ".join(str(int(size)) for size in self.full_shape)
        extents = zip(self.var_offset, self.var_shape)
        return sizes + " " + ":".join(f"{int(start)},{int(size)}" for start, size in extents)

    def to_proto(self, export_scope: str | None = None) -> Any:
        if export_scope and not self.full_name.startswith(export_scope):
            return None
        return protos.SaveSliceInfoDef(
            full_name=without_scope(self.full_name, export_scope),
            full_shape=map(int, self.full_shape),
            var_offset=map(int, self.var_offset),
            var_shape=map(int, self.var_shape),
        )

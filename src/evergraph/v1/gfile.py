"""`tf.gfile`."""

from evergraph.base.gfile import (
    Copy,
    DeleteRecursively,
    Exists,
    GFile,
    GFile as FastGFile,
    GFile as Open,
    Glob,
    IsDirectory,
    ListDirectory,
    MakeDirs,
    MkDir,
    Remove,
    Rename,
    Stat,
    Walk,
)

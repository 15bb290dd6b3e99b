"""Says what a file is, when it is not what was asked for."""

import os
import re

from evergraph.formats.coding import masked_crc

TABLE_MAGIC = (0xDB4775248B80FB57).to_bytes(8, "little")

_PART_OF_CHECKPOINT = re.compile(r"(.*)\.(index|meta|data-\d{5}-of-\d{5})", re.DOTALL)
_FOREIGN = [
    (
        rb"version https://(git-lfs|hawser)\.",
        "a Git LFS pointer, not the file that it stands for: run `git lfs pull`",
    ),
    (
        rb"(\.\./)*(\.git)?/annex/objects/",
        "a git-annex pointer, not the file that it stands for: run `git annex get`",
    ),
    (
        rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|head|body|\?xml|!--)",
        "an HTML or XML page, probably what a failed download left: download it again",
    ),
    (
        rb"(?s)PK\x03\x04.{26}metadata\.json",
        "a .keras archive, from TensorFlow 2 or Keras 3: save the model there as .h5",
    ),
    (rb"PK\x03\x04", "a zip archive: unpack it first"),
    (rb"(?s).{257}ustar", "a tar archive: unpack it first"),
    (rb"\x1f\x8b\x08", "compressed with gzip"),
    (rb"\x89HDF\r\n", "an HDF5 file, such as Keras writes"),
    (rb"\x93NUMPY", "a NumPy .npy file"),
]


def _head(path: str) -> bytes | None:
    if not os.path.isfile(path):
        return None
    try:
        with open(path, "rb") as file:
            return file.read(512)
    except OSError:
        return None


def is_hdf5(path: str) -> bool:
    return (_head(path) or b"").startswith(b"\x89HDF")


def starts_a_record(head: bytes) -> bool:
    return len(head) >= 12 and masked_crc(head[:8]) == int.from_bytes(head[8:12], "little")


def foreign_kind(head: bytes) -> str | None:
    """What a file that starts so is, if it is none of TensorFlow's formats."""
    if not head:
        return "empty"
    if starts_a_record(head):
        return None
    return next((kind for pattern, kind in _FOREIGN if re.match(pattern, head)), None)


def hint(path: str) -> str:
    """A sentence, with a leading space, on what a bad file really is; empty if there is none."""
    head = _head(path)
    kind = None if head is None else foreign_kind(head)
    return f" {path} is {kind}." if kind else ""


def prefix_of(path: str) -> str | None:
    """The prefix of the checkpoint that `path` is named as one file of."""
    match = _PART_OF_CHECKPOINT.fullmatch(path)
    return match[1] if match else None


def checkpoint_hint(path: str) -> str:
    """Like `hint`, for a path that was given as a checkpoint's prefix."""
    if os.path.isdir(path):
        if any(os.path.exists(os.path.join(path, f"saved_model.{e}")) for e in ("pb", "pbtxt")):
            prefix = os.path.join(path, "variables", "variables")
            return f" It is a SavedModel, whose checkpoint has the prefix {prefix!r}."
        return " It is a folder: give a prefix, as tf.train.latest_checkpoint returns." + (
            _neighbours(path)
        )
    if (stem := prefix_of(path)) and os.path.exists(path):
        return f" It is only one file of a checkpoint: give the prefix, {stem!r}." + hint(path)
    if os.path.exists(path):
        if os.path.basename(path) == "checkpoint" and not hint(path):
            return " It only lists checkpoints: use tf.train.latest_checkpoint on its folder."
        return hint(path)
    if os.path.exists(f"{path}.data-00000-of-00001"):
        return f" Its data file is there, but {path}.index is missing."
    return _neighbours(os.path.dirname(path) or ".")


def _neighbours(folder: str) -> str:
    try:
        names = sorted(name[:-6] for name in os.listdir(folder) if name.endswith(".index"))
    except OSError:
        return f" There is no folder {folder!r}."
    more = f" and {len(names) - 8} more" if len(names) > 8 else ""
    return f" The checkpoints in {folder!r} are: {', '.join(names[:8])}{more}." if names else ""

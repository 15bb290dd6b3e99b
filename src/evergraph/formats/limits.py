"""The most that a file may ask for. Each limit is above anything real."""

RANK = 32
TENSOR_BYTES = 1 << 40
# A Const may store one value for a whole tensor, so the file's size does not bound it.
REPEATED_CONSTANT_BYTES = 16 << 30
# Protobuf's own ceiling; it also bounds a record and a table's block, which hold one message.
MESSAGE_BYTES = (2 << 30) - 1
MESSAGE_NESTING = 100
KEY_BYTES = 64 << 10
SHARDS = 99_999
STATE_FILE_BYTES = 256 << 20
SLICES = 20_000

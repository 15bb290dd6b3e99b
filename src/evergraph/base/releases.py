"""How TensorFlow's releases differ. No other module compares version numbers.

By default everything that any release accepted is accepted. A pinned release refuses what it
refused. An inferred release only settles spellings that are legal with two meanings.
"""

from dataclasses import dataclass

from evergraph.base import settings

Release = tuple[int, int]

OLDEST: Release = (0, 12)
NEWEST: Release = (1, 15)


@dataclass(frozen=True)
class Behaviour:
    """Something that held from release `first` to release `last`."""

    description: str
    first: Release = OLDEST
    last: Release = NEWEST

    def holds_in(self, release: Release) -> bool:
        return self.first <= release <= self.last

    @property
    def accepted(self) -> bool:
        """For what is either legal or an error: true unless the pinned release refused it."""
        return _pinned is None or self.holds_in(_pinned)

    @property
    def enforced(self) -> bool:
        """For a quirk that no program needs: true only if the pinned release had it."""
        return _pinned is not None and self.holds_in(_pinned)

    @property
    def meant(self) -> bool:
        """For a spelling with two legal meanings: whether the program's release had this one."""
        return self.holds_in(_pinned or _inferred or NEWEST)


SLOTS_UNDER_REUSE = Behaviour(
    "optimizer slots and moving averages can be made under `reuse_variables()`", last=(0, 12)
)
SLOTS_ARE_PLAIN_VARIABLES = Behaviour(
    "a slot's name follows the name scope, not the variable scope", last=(0, 12)
)
REPEATED_ROWS_APPLIED_IN_TURN = Behaviour(
    "an optimizer applies a sparse gradient's repeated rows in turn, not summed", last=(0, 12)
)
DEVICE_FUNCTIONS_SEE_SLOTS = Behaviour(
    "a slot goes through the device functions, so it takes a turn of a round robin", first=(1, 9)
)
AVERAGE_APPLIED_TWICE = Behaviour(
    "`ExponentialMovingAverage.apply` can be given a variable again", first=(1, 9)
)
TENSOR_AVERAGES_DEBIASED = Behaviour(
    "a tensor's moving average is always corrected for starting at zero", last=(0, 12)
)
UNIT_SCALING_BY_DEFAULT = Behaviour(
    "`get_variable`'s default initializer is uniform unit scaling, not Glorot", last=(0, 12)
)
ASSIGN_TO_TENSOR_IS_TYPE_ERROR = Behaviour(
    "`tf.assign` to a plain tensor is a TypeError, not an AttributeError", last=(1, 0)
)
VARIABLE_PRINTS_AS_TENSOR = Behaviour("`print(variable)` shows its `read` tensor", last=(1, 0))
REUSE_FALSE_TURNS_REUSE_OFF = Behaviour(
    "`variable_scope(get_variable_scope(), reuse=False)` turns reuse off", last=(1, 0)
)
REUSE_IS_ANY_TRUTH_VALUE = Behaviour("`reuse=` takes any value, such as a count", last=(1, 0))
NAME_SCOPE_TAKES_VALUES_SECOND = Behaviour(
    "`name_scope(name, [values])`, with the values in the default name's place", last=(1, 13)
)
UNCALLED_INITIALIZER_REFUSED = Behaviour(
    "`initializer=tf.zeros_initializer`, not called, is a TypeError", first=(1, 0), last=(1, 0)
)
CALLED_ZEROS_INITIALIZER = Behaviour("`tf.zeros_initializer()` can be called bare", first=(1, 0))
OLD_SPELLINGS = Behaviour(
    "`concat(axis, values)`, `split(axis, n, value)`, `mul`, `pack`, `scalar_summary`",
    last=(0, 12),
)
OLD_DISTRIBUTION_NAMES = Behaviour(
    "`Normal(mu=, sigma=)`, `log_pdf`, `std` and other early names in distributions", last=(1, 0)
)
ARGPARSE_FLAGS = Behaviour(
    "`--flag True` with a space, defaults of any type, `FLAGS.__flags` holding values", last=(1, 4)
)
SYNC_REPLICAS_TAKES_REPLICA_ID = Behaviour(
    "`SyncReplicasOptimizer` takes `replica_id`, and its averages come third", last=(0, 12)
)
GFILE_READS_BYTES = Behaviour("`GFile(path, 'r').read()` can read a binary file", last=(1, 0))
SAVER_TAKES_REPEATS = Behaviour("a Saver's `var_list` can name a variable twice", last=(1, 0))
MISSING_CHECKPOINT_IS_NOT_FOUND = Behaviour(
    "`Saver.restore` of an absent checkpoint is a NotFoundError, not a ValueError", last=(1, 8)
)
STANDARDIZED_INTEGERS_ARE_FLOATS = Behaviour(
    "`image.per_image_standardization` of integers gives float32, not integers", last=(1, 14)
)
CELLS_FOLLOW_THE_SCOPE = Behaviour(
    "a cell has variables in each scope that calls it, so `[cell] * 2` is two layers", last=(1, 1)
)
CAPITALIZED_CELL_NAMES = Behaviour(
    "a cell's variables are named like `RNN/GRUCell/Gates/Linear/Matrix`", last=(0, 12)
)
CELL_WEIGHTS_AND_BIASES = Behaviour(
    "a cell's variables are `weights` and `biases`, not `kernel` and `bias`", last=(1, 1)
)
CELLS_TAKE_INPUT_SIZE = Behaviour("cells take an `input_size`, which has no effect", last=(1, 1))
DROPOUT_SEED_COMES_FOURTH = Behaviour(
    "`DropoutWrapper(cell, input_keep_prob, output_keep_prob, seed)`", last=(1, 0)
)
SAMPLED_LOSS_INPUTS_FIRST = Behaviour(
    "`nce_loss` and `sampled_softmax_loss` take `inputs` before `labels`", last=(0, 12)
)
LOSS_FUNCTION_LOGITS_FIRST = Behaviour(
    "a `softmax_loss_function` is given logits, then labels", last=(0, 12)
)
SPARSE_SHAPE_IS_A_TENSOR = Behaviour("`SparseTensor.shape` is its `dense_shape`", last=(0, 12))
CTC_INPUTS_FIRST = Behaviour("`ctc_loss` takes `inputs` before `labels`", last=(0, 12))


def parse(text: str) -> Release:
    """The release that text such as "1.15" or "0.12.1" names."""
    parts = text.strip().split(".")
    if len(parts) in (2, 3) and all(part.isdecimal() for part in parts):
        release = int(parts[0]), int(parts[1])
        if release == OLDEST or (1, 0) <= release <= NEWEST:
            return release
    raise ValueError(f"Unknown TensorFlow release {text!r}: give 0.12, or one of 1.0 to 1.15.")


def label(release: Release) -> str:
    return f"{release[0]}.{release[1]}"


def pin(text: str | None) -> None:
    """Behaves as that release from now on, errors included. None or "" lifts the pin."""
    global _pinned
    _pinned = parse(text) if text else None


def pinned() -> Release | None:
    return _pinned


def infer(release: Release | None) -> None:
    """Records the release that the program's source appears to be written for."""
    global _inferred
    _inferred = release


def version() -> str:
    """What `tf.__version__` says."""
    release = _pinned or NEWEST
    patch = {OLDEST: 1, NEWEST: 5}.get(release, 0)
    return f"{label(release)}.{patch}"


_pinned: Release | None = None
_inferred: Release | None = None
pin(settings.RELEASE.get() or None)

"""Functions and methods that still exist, but no longer take what they took.

A call is matched by the name that it is spelled with and by the library of what that name holds,
so `plt.hist`, `axes.hist` and a star-imported `hist` are one row.
"""

import functools
from collections.abc import Callable
from typing import Any

from evergraph.legacy.dropped.lookup import stand_in

Adapter = Callable[..., Any]


def _rows(library: str, names: str, value: Any) -> dict[tuple[str, str], Any]:
    return {(library, name): value for name in names.split()}


# Each is given the function, and then the call's arguments.
ADAPTERS: dict[tuple[str, str], str] = {
    **_rows("io", "open", ".standard:without_universal_mode"),
    **_rows("json", "dump dumps", ".standard:with_array_scalars"),
    **_rows("numpy", "dtype", ".arrays:with_abstract_type"),
    **_rows("random", "shuffle", ".standard:with_own_randomness"),
    **_rows("random", "seed", ".standard:with_any_seed"),
    **_rows(
        "numpy",
        "amax amin argmax argmin array_split asanyarray choice max mean min permutation ravel "
        "resize shape size split squeeze take transpose unique",
        ".arrays:with_ragged_input",
    ),
    **_rows(
        "numpy",
        "atleast_1d atleast_2d atleast_3d broadcast_arrays gradient meshgrid",
        ".arrays:giving_list",
    ),
    **_rows("numpy", "reshape", ".arrays:with_newshape"),
    **_rows("numpy", "delete insert", ".arrays:with_whole_indices"),
    **_rows("numpy", "expand_dims", ".arrays:with_axis_clipped"),
    **_rows("scipy", "cityblock correlation cosine euclidean sqeuclidean", ".arrays:with_vectors"),
    **_rows("scipy", "mode", ".arrays:keeping_axis"),
    **_rows("networkx", "adjacency_matrix laplacian_matrix", ".tables:as_sparse_matrix"),
    **_rows("jinja2", "Environment", ".standard:without_built_in_extensions"),
    **_rows("onnx", "make_attribute", ".exchange:as_integers_if_empty"),
    **_rows("onnx", "make_node", ".exchange:with_empty_lists"),
    **_rows("h5py", "File", ".tables:created_if_absent"),
    **_rows("gym", "make", ".games:make_newest"),
    **_rows(
        "numpy",
        "arange empty eye full ones rand randint randn repeat seed tile zeros",
        ".arrays:with_numbers",
    ),
    **_rows("scipy", "solve", ".arrays:with_sym_pos"),
    **_rows("sklearn", "mean_squared_error", ".learning:with_squared"),
    **_rows("sklearn", "log_loss", ".learning:with_eps"),
    **_rows(
        "sklearn",
        "ElasticNet GradientBoostingClassifier GradientBoostingRegressor Lasso LinearRegression "
        "LogisticRegression LogisticRegressionCV PassiveAggressiveClassifier Perceptron "
        "RandomForestClassifier RandomForestRegressor Ridge SGDClassifier SGDRegressor",
        ".learning:with_old_choices",
    ),
    **_rows(
        "sklearn",
        "DBSCAN PCA SVC SVR accuracy_score average_precision_score classification_report "
        "compute_class_weight confusion_matrix f1_score kneighbors_graph label_binarize normalize "
        "precision_recall_curve precision_score recall_score roc_auc_score roc_curve",
        ".learning:with_positional_options",
    ),
    **_rows(
        "librosa",
        "amplitude_to_db chroma_stft db_to_amplitude delta fft_frequencies fix_length frame "
        "frames_to_samples frames_to_time get_duration griffinlim istft load magphase "
        "mel_frequencies melspectrogram mfcc normalize pad_center pitch_shift power_to_db resample "
        "rms samples_to_frames spectral_centroid split stft time_stretch time_to_frames trim "
        "zero_crossing_rate",
        ".learning:with_positional_options",
    ),
    **_rows("librosa", "mel", ".sounds:with_area_norm"),
    **_rows("hyperopt", "fmin", ".learning:with_random_state"),
    **_rows("sklearn", "KFold StratifiedKFold", ".learning:without_idle_seed"),
    **_rows("matplotlib", "add_subplot subplot", ".plots:with_whole_numbers"),
    **_rows("matplotlib", "axis set_adjustable", ".plots:with_renamed_choices"),
    **_rows("matplotlib", "colorbar", ".plots:beside_current_axes"),
    **_rows("matplotlib", "gca", ".plots:making_axes"),
    **_rows("matplotlib", "loglog", ".plots:with_a_base_for_each_axis"),
    **_rows("matplotlib", "savefig", ".plots:with_frame_option"),
    **_rows("PIL", "ellipse rectangle", ".pillow:with_ordered_corners"),
    **_rows("PIL", "fromarray", ".pillow:reinterpreting_bytes"),
    **_rows("imageio", "imread", ".imaging:read_as_grey"),
    **_rows("imageio", "imsave imwrite", ".imaging:write_any_type"),
    **_rows("imageio", "mimsave mimwrite", ".imaging:write_frames"),
    **_rows("skimage", "imsave", ".imaging:write_any_type"),
    **_rows("skimage", "rgb2gray rgb2grey", ".imaging:from_any_channels"),
    **_rows(
        "skimage",
        "denoise_bilateral denoise_tv_chambolle gaussian hog pyramid_expand pyramid_gaussian "
        "pyramid_reduce rescale slic structural_similarity",
        ".imaging:with_channel_axis",
    ),
    **_rows(
        "cv2", "arrowedLine circle ellipse line putText rectangle", ".imaging:with_whole_pixels"
    ),
    **_rows("cv2", "getRotationMatrix2D", ".imaging:with_float_centre"),
}

_SCALES = {f"{old}{axis}": old for old in ("base", "linthresh", "subs") for axis in "xy"}

# Old keywords and their successors. None marks one that never changed a result.
KEYWORDS: dict[tuple[str, str], dict[str, str | None]] = {
    **_rows("numpy", "histogram histogram2d histogramdd", {"normed": "density"}),
    **_rows("numpy", "nanpercentile percentile quantile", {"interpolation": "method"}),
    **_rows("json", "dump dumps load loads", {"encoding": None}),
    **_rows("scipy", "eigh", {"eigvals": "subset_by_index", "turbo": None}),
    **_rows("matplotlib", "hist hist2d", {"normed": "density"}),
    **_rows("matplotlib", "add_subplot axes subplot", {"axisbg": "facecolor"}),
    **_rows("matplotlib", "annotate", {"s": "text"}),
    **_rows("matplotlib", "grid", {"b": "visible"}),
    **_rows("matplotlib", "savefig", {"additional_artists": None, "papertype": None}),
    **_rows("matplotlib", "semilogx semilogy set_xscale set_yscale xscale yscale", _SCALES),
    **_rows("skimage", "imread", {"as_grey": "as_gray"}),
    **_rows("skimage", "hog", {"visualise": "visualize"}),
    **_rows(
        "skimage",
        "binary_closing binary_dilation binary_erosion binary_opening closing dilation erosion "
        "median opening",
        {"selem": "footprint"},
    ),
    **_rows("scipy", "bicg bicgstab cg cgs gmres lgmres minres", {"tol": "rtol"}),
    **_rows(
        "sklearn",
        "AdaBoostClassifier AdaBoostRegressor BaggingClassifier BaggingRegressor",
        {"base_estimator": "estimator"},
    ),
    **_rows("sklearn", "LatentDirichletAllocation", {"n_topics": "n_components"}),
    **_rows("sklearn", "IsolationForest", {"behaviour": None}),
    **_rows("sklearn", "OneClassSVM", {"random_state": None}),
    **_rows(
        "sklearn", "cross_val_predict cross_val_score cross_validate", {"fit_params": "params"}
    ),
    **_rows("sklearn", "KMeans", {"n_jobs": None, "precompute_distances": None}),
    **_rows("sklearn", "AgglomerativeClustering", {"affinity": "metric"}),
}

_ROWS = frozenset({*ADAPTERS, *KEYWORDS})
_METHODS = frozenset(name for owner, name in _ROWS if owner in ("PIL", "matplotlib"))
_FUNCTIONS = frozenset(name for _, name in _ROWS)


def may_have_changed(spelling: str) -> bool:
    """Whether a call is worth a look as it runs; `line.split()` and `tf.concat()` are not."""
    library, name = spelling.partition(".")[0], spelling.rpartition(".")[2]
    if spelling == name:
        return name in _FUNCTIONS
    return (library, name) in _ROWS or (name in _METHODS and library != "tensorflow")


def _library_of(function: Any) -> str:
    owner = getattr(function, "__self__", None)
    module = getattr(function, "__module__", None) or getattr(owner, "__module__", None)
    # OpenCV's functions belong to no module.
    return str(module or "cv2").partition(".")[0].lstrip("_")


def callee(function: Any, name: str) -> Any:
    """`function`, which the source calls by `name`, taking what it used to take."""
    key = _library_of(function), name
    if key in ADAPTERS:
        function = functools.partial(stand_in(ADAPTERS[key]), function)
    return functools.partial(_renaming, function, KEYWORDS[key]) if key in KEYWORDS else function


def _renaming(function: Any, renamed: dict[str, str | None], /, *args: Any, **options: Any) -> Any:
    current = {renamed.get(name, name): value for name, value in options.items()}
    return function(*args, **{name: value for name, value in current.items() if name})

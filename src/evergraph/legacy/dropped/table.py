"""Every old name of another library that the user's modules are given, and what stands for it.

A stand-in is "module:attribute", or "module:" for a module; a leading dot is this package. A name
that the installed library still has is left alone, unless it is in CHANGED.
"""


def _each(module: str, names: str, source: str) -> dict[str, str]:
    """`names` holds `old` or `old=new`, with spaces between."""
    pairs = (name.partition("=") for name in names.split())
    return {f"{module}.{old}": f"{source}:{new or old}" for old, _, new in pairs}


_ABSTRACT_CLASSES = """Callable Collection Container Generator Hashable ItemsView Iterable Iterator
    KeysView Mapping MappingView MutableMapping MutableSequence MutableSet Sequence Set Sized
    ValuesView"""
_NUMPY_IN_SCIPY = """absolute amax amin arange argmax argmin array asarray ceil concatenate cos
    cumsum dot exp eye float32 float64 floor hamming hanning hstack inf int16 int32 isnan linspace
    log log10 log2 maximum mean minimum nan ndarray newaxis ones pi random real reshape shape
    sin sqrt std subtract sum tile transpose uint8 vstack where zeros zeros_like
    argsort average diag diff empty finfo isinf matrix median multiply nonzero outer power sign
    square squeeze tanh unique var"""
_PRIVATE_IN_SKLEARN = """cluster.dbscan_ cluster.hierarchical cluster.k_means_ cluster.spectral
    decomposition.nmf decomposition.pca ensemble.forest ensemble.gradient_boosting ensemble.iforest
    feature_selection.base
    linear_model.base linear_model.logistic linear_model.ridge linear_model.stochastic_gradient
    manifold.t_sne metrics.classification metrics.cluster.supervised metrics.cluster.unsupervised
    metrics.ranking metrics.regression metrics.scorer mixture.gaussian_mixture neighbors.ball_tree
    neighbors.classification neighbors.kd_tree neighbors.kde neighbors.nearest_centroid
    preprocessing.data preprocessing.label svm.classes tree.export tree.tree"""

NAMES = {
    **_each("numpy", "bool complex float int long=int object str unicode=str", "builtins"),
    **_each(
        "numpy",
        """Inf=inf Infinity=inf infty=inf PINF=inf NaN=nan NAN=nan alltrue=all sometrue=any
        product=prod cumproduct=cumprod round_=round trapz=trapezoid mat=asmatrix row_stack=vstack
        rank=ndim float_=float64 complex_=complex128 cfloat=complex128 singlecomplex=complex64
        longfloat=longdouble clongfloat=clongdouble longcomplex=clongdouble string_=bytes_
        unicode_=str_ bool8=bool_ int0=intp uint0=uintp bytes0=bytes_ str0=str_ void0=void
        object0=object_ typeDict=sctypeDict ndfromtxt=genfromtxt""",
        "numpy",
    ),
    **_each(
        "numpy",
        """AxisError ComplexWarning ModuleDeprecationWarning RankWarning TooHardError
        VisibleDeprecationWarning""",
        "numpy.exceptions",
    ),
    **_each(
        "numpy",
        """NINF NZERO PZERO alen asfarray asscalar cast fastCopyAndTranspose find_common_type in1d
        issctype issubclass_ issubsctype mafromtxt maximum_sctype msort nbytes obj2sctype recfromcsv
        recfromtxt sctype2char sctypes""",
        ".arrays",
    ),
    "numpy.math": "math:",
    "numpy.warnings": "warnings:",
    "numpy.loads": "pickle:loads",
    "numpy.safe_eval": "ast:literal_eval",
    "numpy.DataSource": "numpy.lib.npyio:DataSource",
    "numpy.byte_bounds": "numpy.lib.array_utils:byte_bounds",
    "numpy.chararray": "numpy.char:chararray",
    "numpy.compare_chararrays": "numpy.char:compare_chararrays",
    "numpy.format_parser": "numpy.rec:format_parser",
    "numpy.lib.pad": "numpy:pad",
    "numpy.core.umath_tests.inner1d": ".arrays:inner1d",
    "numpy.random.random_integers": ".arrays:random_integers",
    **_each("scipy", _NUMPY_IN_SCIPY, "numpy"),
    **_each("scipy", "rand randn", "numpy.random"),
    "scipy.ifft": "numpy.fft:ifft",
    **_each(
        "scipy.misc",
        "bytescale fromimage imfilter imread imresize imrotate imsave imshow toimage",
        ".images",
    ),
    **_each("scipy.misc", "comb factorial factorial2 logsumexp", "scipy.special"),
    **_each("scipy.misc.pilutil", "bytescale imread imresize imrotate imsave toimage", ".images"),
    "scipy.misc.derivative": ".arrays:derivative",
    "scipy.ndimage.imread": ".images:imread",
    **_each(
        "scipy.signal",
        """bartlett blackman blackmanharris boxcar cosine flattop gaussian hamming hann hanning=hann
        kaiser nuttall triang tukey barthann bohman chebwin exponential general_gaussian parzen""",
        "scipy.signal.windows",
    ),
    **_each(
        "scipy.integrate",
        "cumtrapz=cumulative_trapezoid simps=simpson trapz=trapezoid",
        "scipy.integrate",
    ),
    **_each("scipy.linalg", "kron tri tril triu", "numpy"),
    "scipy.linalg.pinv2": "scipy.linalg:pinv",
    "scipy.stats.binom_test": ".arrays:binom_test",
    **_each(
        "scipy.stats", "frechet_l=weibull_max frechet_r=weibull_min gilbrat=gibrat", "scipy.stats"
    ),
    **_each("scipy.special", "btdtr=betainc btdtri=betaincinv", "scipy.special"),
    "scipy.spatial.distance.matching": "scipy.spatial.distance:hamming",
    **_each("sklearn.utils", "Memory Parallel cpu_count delayed parallel_backend", "joblib"),
    "sklearn.utils.safe_indexing": "sklearn.utils:_safe_indexing",
    "sklearn.utils.issparse": "scipy.sparse:issparse",
    "sklearn.utils.metaestimators.if_delegate_has_method": ".learning:if_delegate_has_method",
    **_each(
        "sklearn.feature_extraction.text",
        "VectorizerMixin=_VectorizerMixin",
        "sklearn.feature_extraction.text",
    ),
    "sklearn.neighbors.DistanceMetric": "sklearn.metrics:DistanceMetric",
    "sklearn.lda.LDA": "sklearn.discriminant_analysis:LinearDiscriminantAnalysis",
    "sklearn.qda.QDA": "sklearn.discriminant_analysis:QuadraticDiscriminantAnalysis",
    **_each(
        "pandas",
        """TimeGrouper ewma rolling_max rolling_mean rolling_min rolling_std rolling_sum
        value_counts""",
        ".frames.names",
    ),
    **_each("pandas", "Float64Index=Index Int64Index=Index", "pandas"),
    "pandas.SparseArray": "pandas.arrays:SparseArray",
    "pandas.datetime": "datetime:datetime",
    "pandas.io.json.json_normalize": "pandas:json_normalize",
    "pandas.np": "numpy:",
    "pandas.scatter_matrix": "pandas.plotting:scatter_matrix",
    "scipy.stats.itemfreq": ".arrays:itemfreq",
    "sklearn.datasets.base.Bunch": "sklearn.utils:Bunch",
    "sklearn.externals.joblib": "joblib:",
    "sklearn.externals.six": "six:",
    "sklearn.metrics.jaccard_similarity_score": ".learning:jaccard_similarity_score",
    "sklearn.metrics.calinski_harabaz_score": "sklearn.metrics:calinski_harabasz_score",
    "sklearn.preprocessing.Imputer": ".learning:Imputer",
    "sklearn.utils.linear_assignment_.linear_assignment": ".learning:linear_assignment",
    **_each("sklearn.cross_validation", "KFold ShuffleSplit StratifiedKFold", ".learning"),
    "sklearn.cross_validation.StratifiedShuffleSplit": ".learning:StratifiedShuffleSplit",
    "matplotlib.cm.get_cmap": "matplotlib.pyplot:get_cmap",
    "matplotlib.cm.spectral": "matplotlib.cm:nipy_spectral",
    "matplotlib.pyplot.cm.get_cmap": "matplotlib.pyplot:get_cmap",
    "matplotlib.pyplot.cm.spectral": "matplotlib.cm:nipy_spectral",
    "matplotlib.pyplot.hold": ".plots:hold",
    "matplotlib.mlab.normpdf": "scipy.stats:norm.pdf",
    "matplotlib.mlab.bivariate_normal": ".plots:bivariate_normal",
    "PIL.PILLOW_VERSION": "PIL:__version__",
    "PIL.Image.fromstring": "PIL.Image:frombytes",
    "PIL.Image.ANTIALIAS": "PIL.Image:LANCZOS",
    "PIL.Image.CUBIC": "PIL.Image:BICUBIC",
    "PIL.Image.LINEAR": "PIL.Image:BILINEAR",
    **_each("skimage.measure", "compare_psnr compare_ssim", ".imaging"),
    **_each(
        "skimage.measure",
        "compare_mse=mean_squared_error compare_nrmse=normalized_root_mse",
        "skimage.metrics",
    ),
    **_each("skimage.color", "grey2rgb=gray2rgb rgb2grey=rgb2gray", "skimage.color"),
    **_each(
        "skimage.feature", "greycomatrix=graycomatrix greycoprops=graycoprops", "skimage.feature"
    ),
    "tifffile.imsave": "tifffile:imwrite",
    "skimage.data.imread": "skimage.io:imread",
    "skimage.draw.circle": ".imaging:circle",
    "skimage.morphology.watershed": "skimage.segmentation:watershed",
    "skimage.util.pad": "numpy:pad",
    **_each(
        "cv2",
        """CV_AA=LINE_AA CV_LOAD_IMAGE_COLOR=IMREAD_COLOR CV_LOAD_IMAGE_GRAYSCALE=IMREAD_GRAYSCALE
        CV_LOAD_IMAGE_UNCHANGED=IMREAD_UNCHANGED""",
        "cv2",
    ),
    **_each(
        "networkx",
        """from_numpy_matrix=from_numpy_array from_scipy_sparse_matrix=from_scipy_sparse_array
        OrderedGraph=Graph""",
        "networkx",
    ),
    **_each(
        "networkx",
        """adj_matrix=to_scipy_sparse_matrix connected_component_subgraphs to_numpy_matrix
        to_scipy_sparse_matrix""",
        ".tables",
    ),
    **_each(
        "tensorboard.summary",
        "custom_scalar custom_scalar_pb pr_curve pr_curve_pb pr_curve_streaming_op",
        "tensorboard.summary.v1",
    ),
    **_each("collections", _ABSTRACT_CLASSES, "collections.abc"),
    **_each("base64", "decodestring=decodebytes encodestring=encodebytes", "base64"),
    **_each("librosa", "core.logamplitude=logamplitude feature.rmse=rmse", ".sounds"),
    **_each("librosa", "logamplitude output.write_wav=write_wav", ".sounds"),
    "librosa.display.waveplot": "librosa.display:waveshow",
    **_each("gast", "Bytes=Constant Ellipsis=Constant NameConstant=Constant Num=Constant", "gast"),
    "gast.Str": "gast:Constant",
    "cgi.escape": ".standard:escape_html",
    "fractions.gcd": "math:gcd",
    "imp.load_source": ".standard:load_source",
    "imp.new_module": "types:ModuleType",
    "imp.reload": "importlib:reload",
    "inspect.formatargspec": ".standard:formatargspec",
    "inspect.getargspec": "evergraph.base.introspection:getargspec",
    "locale.format": "locale:format_string",
    "os.errno": "errno:",
    "time.clock": "time:process_time",
}

# Names that still exist, with a wrapper that accepts what they used to accept.
CHANGED = {
    **_each(
        "numpy",
        """array asarray column_stack dstack fromstring hstack issubdtype linspace load save
        savez savez_compressed set_printoptions stack sum vstack""",
        ".arrays",
    ),
    **_each("random", "choice randint randrange sample", ".standard"),
    "re.split": ".standard:split",
    "scipy.interpolate.interp2d": ".arrays:interp2d",
    "yaml.load": ".standard:load_yaml",
    "matplotlib.use": ".plots:use",
    "matplotlib.rcParams.update": ".plots:update_settings",
    "matplotlib.pyplot.rcParams.update": ".plots:update_settings",
    "matplotlib.pyplot.style.use": ".plots:use_style",
    "sklearn.manifold.TSNE": ".learning:TSNE",
    "sklearn.preprocessing.OneHotEncoder": ".learning:OneHotEncoder",
}

# As a dtype, each of these once stood for its widest usual member.
ABSTRACT_TYPES = {
    **dict.fromkeys(("numpy.integer", "numpy.signedinteger"), "int64"),
    **dict.fromkeys(("numpy.floating", "numpy.inexact", "numpy.number"), "float64"),
}

# Modules that are gone, and those whose names they held besides any in NAMES.
MODULES = {
    "cgi": "",
    "imp": "",
    "librosa.output": "",
    **dict.fromkeys(
        (f"numpy.lib.{name}" for name in ("arraypad", "function_base", "shape_base", "type_check")),
        "numpy",
    ),
    "numpy.core.umath_tests": "",
    "pandas.tools.plotting": "pandas.plotting",
    "pandas.util.testing": "pandas.testing",
    "scipy.misc": "",
    "scipy.misc.pilutil": "",
    "scipy.ndimage.filters": "scipy.ndimage",
    "scipy.ndimage.interpolation": "scipy.ndimage",
    "scipy.ndimage.measurements": "scipy.ndimage",
    "scipy.ndimage.morphology": "scipy.ndimage",
    "scipy.sparse.linalg.eigen": "scipy.sparse.linalg",
    "scipy.sparse.linalg.eigen.arpack": "scipy.sparse.linalg",
    "sklearn.cross_validation": "sklearn.model_selection",
    "sklearn.datasets.base": "sklearn.datasets",
    "sklearn.datasets.samples_generator": "sklearn.datasets",
    "sklearn.externals.joblib": "joblib",
    "sklearn.externals.six": "six",
    "sklearn.grid_search": "sklearn.model_selection",
    "sklearn.learning_curve": "sklearn.model_selection",
    "sklearn.lda": "",
    "sklearn.qda": "",
    # Since 0.24 these are private, and their names are reached through the package.
    **{
        f"sklearn.{name}": f"sklearn.{name.rpartition('.')[0]}"
        for name in _PRIVATE_IN_SKLEARN.split()
    },
    "sklearn.utils.linear_assignment_": "",
}

# Methods that are gone, whatever object they are asked of: "old": "stand-in taking the object".
METHODS = {
    "A": ".arrays:dense",
    "as_matrix": ".arrays:as_matrix_method",
    "itemset": ".arrays:itemset_method",
    "newbyteorder": ".arrays:newbyteorder_method",
    "ptp": ".arrays:ptp_method",
    "getchildren": ".standard:getchildren_method",
    "get_feature_names": ".learning:get_feature_names_method",
    "getsize": ".pillow:getsize_method",
    "textsize": ".pillow:textsize_method",
    "set_window_title": ".plots:set_window_title_method",
    "tostring_rgb": ".plots:tostring_rgb_method",
    "append": ".tables:append_method",
    "ix": ".tables:ix_method",
    "value": ".tables:value_method",
}
RENAMED_METHODS = {
    "get_values": "to_numpy",
    "iteritems": "items",
    "node": "nodes",
    "getiterator": "iter",
    "isAlive": "is_alive",
    "set_axis_bgcolor": "set_facecolor",
    "tostring": "tobytes",
    "assertEquals": "assertEqual",
    "assertItemsEqual": "assertCountEqual",
    "assertRaisesRegexp": "assertRaisesRegex",
    "assertRegexpMatches": "assertRegex",
}
# These names are so common that they are looked for only in a file that imports the library.
METHOD_LIBRARIES = {"append": "pandas", "iteritems": "pandas", "node": "networkx", "value": "h5py"}

_LIBRARY = "evergraph.legacy.python2.library"
_STREAMS = "evergraph.legacy.python2.streams"

PYTHON2_NAMES = {
    **_each("itertools", "ifilter=filter imap=map izip=zip", "builtins"),
    **_each("itertools", "ifilterfalse=filterfalse izip_longest=zip_longest", "itertools"),
    **_each(
        "string",
        "letters=ascii_letters lowercase=ascii_lowercase uppercase=ascii_uppercase",
        "string",
    ),
    **{
        f"string.{name}": f"builtins:str.{name}"
        for name in ("find", "lower", "maketrans", "replace", "split", "strip", "upper", "zfill")
    },
    "string.join": ".standard:join",
    **_each("string", "atof=float atoi=int", "builtins"),
    **_each(
        "types",
        """BooleanType=bool DictType=dict FloatType=float IntType=int ListType=list LongType=int
        StringType=str StringTypes=str TupleType=tuple UnicodeType=str""",
        "builtins",
    ),
    **_each("urllib", "URLopener urlopen urlretrieve", "urllib.request"),
    **_each("urllib", "quote quote_plus unquote unquote_plus urlencode", "urllib.parse"),
    **_each("cPickle", "load=load_pickle loads=load_pickled_string", _LIBRARY),
    "StringIO.StringIO": "evergraph.legacy.python2.files:StringIO",
    "cStringIO.StringIO": "evergraph.legacy.python2.files:StringIO",
    "__builtin__.xrange": "builtins:range",
    "operator.div": "evergraph.legacy.python2.builtins:divide",
    "os.getcwdu": "os:getcwd",
    "sys.maxint": "sys:maxsize",
    "sys.setdefaultencoding": f"{_LIBRARY}:set_default_encoding",
}
PYTHON2_CHANGED = {
    **_each("hashlib", "md5 sha1 sha256", _LIBRARY),
    **_each("math", "ceil floor", _LIBRARY),
    **_each("struct", "pack unpack", _LIBRARY),
    **_each("pickle", "load=load_pickle loads=load_pickled_string", _LIBRARY),
    **_each("six.moves.cPickle", "load=load_pickle loads=load_pickled_string", _LIBRARY),
    **_each("bz2", "BZ2File", _STREAMS),
    **_each("gzip", "GzipFile open=open_gzip", _STREAMS),
    **_each("subprocess", "Popen check_output", _STREAMS),
    **_each("tempfile", "NamedTemporaryFile TemporaryFile", _STREAMS),
    "numpy.divide": "evergraph.legacy.dropped.arrays:classic_divide",
    "os.fdopen": "evergraph.legacy.python2.files:open_file",
}
PYTHON2_MODULES = {
    "BaseHTTPServer": "http.server",
    "ConfigParser": "configparser",
    "HTMLParser": "html.parser",
    "Queue": "queue",
    "SimpleHTTPServer": "http.server",
    "SocketServer": "socketserver",
    "StringIO": "",
    "Tkinter": "tkinter",
    "UserDict": "collections",
    "__builtin__": "builtins",
    "cPickle": "pickle",
    "cStringIO": "",
    "commands": "subprocess",
    "copy_reg": "copyreg",
    "exceptions": "builtins",
    "httplib": "http.client",
    "sets": "",
    "thread": "_thread",
    "urllib2": "urllib.request urllib.error urllib.parse",
    "urlparse": "urllib.parse",
}
PYTHON2_NAMES |= _each("sets", "ImmutableSet=frozenset Set=set", "builtins")

ALL_NAMES = NAMES | PYTHON2_NAMES
ALL_MODULES = MODULES | PYTHON2_MODULES

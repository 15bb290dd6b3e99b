"""What is known of packages by name. Anything else is judged by its files and metadata."""

import ctypes.util
import functools
import re
import sys

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name


def _requirements(text: str) -> dict[str, Requirement]:
    return {canonicalize_name(each.name): each for each in map(Requirement, text.split())}


_TENSORFLOW = r"(intel-)?tensorflow(-[cg]pu|-base|-macos|-mkl|-rocm)?|tf-nightly.*"
_LEFT_OUT = {
    _TENSORFLOW: "Evergraph stands in for TensorFlow",
    r"tensorflow(-gpu)?-(estimator|tensorboard)|t[bf]-(estimator-)?nightly": "it is TensorFlow's",
    r"(tf-)?keras(-base|-gpu|-nightly)?": "Evergraph has its own Keras",
    r"horovod": "Evergraph has its own Horovod",
    r"python|pkg-resources|distribute|backports(-.*)?|enum34|funcsigs|functools32|futures|ordereddict"
    r"|cpickle|pickle5|scandir|singledispatch|subprocess32|wsgiref": "it is part of Python",
    r"cuda(toolkit)?|cudnn|cupti|mkl(-fft|-random|-service)?|nccl": "PyTorch brings its own",
    r"wincertstore|pypiwin32": "it belongs to the environment that was frozen",
}

_RENAMED = {
    "bs4": "beautifulsoup4",
    "cv2": "opencv-python",
    "matplotlib-base": "matplotlib",
    "msgpack-python": "msgpack",
    "numpy-base": "numpy",
    "opencv": "opencv-python",
    "pil": "pillow",
    "progressbar": "progressbar2",
    "py-opencv": "opencv-python",
    "pytables": "tables",
    "pytorch": "torch",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "dm-sonnet-gpu": "dm-sonnet",
    "tensorflow-probability-gpu": "tensorflow-probability",
    "tfp-nightly": "tensorflow-probability",
    "yaml": "pyyaml",
}

# The releases that suit programs of TensorFlow 1. Later ones need TensorFlow 2, or another API.
OF_THEIR_TIME = _requirements("""
    baselines<=0.1.5 bert4keras<0.12 cleverhans<3.1 deepctr<0.7.5 dm-sonnet>=1.23,<2 edward<2
    efficientnet<1.1.1 gpflow>=1,<2 graph-nets<1.1 gym>=0.15.7,<0.18 keras-bert<0.82 keras-rl<0.5
    keras-tcn<2.9 kfac<0.2.1 mesh-tensorflow<0.1.5 mtcnn<0.1.1 pyglet>=1.5,<2 spektral<0.2
    stable-baselines>=2.10,<3 tensor2tensor<1.15 tensorflow-datasets<2 tensorflow-gan<2.1
    tensorflow-hub>=0.7,<0.8 tensorflow-probability>=0.7,<0.9 tensorforce<0.5.3 tensorlayer<2
    tensorpack>=0.8,<0.9.9 tf-slim<1.2 tflearn>=0.3.2,<0.4 trfl<1.1
""")

# Earlier releases of these may install and import, and then fail on current Python or NumPy.
FLOORS = _requirements("""
    cloudpickle>=2.2 cython>=3 dill>=0.3.7 future>=1 imageio>=2.31 ipykernel>=6.25 ipywidgets>=8
    joblib>=1.3 jupyter-console>=6.6 jupyterlab>=4 librosa>=0.10 nbconvert>=7 networkx>=3 nltk>=3.8
    notebook>=7 pip>=23 pytest>=8 pyyaml>=6 seaborn>=0.13 setuptools>=68 tensorboard>=2.16
    tensorboardx>=2.6.2 wheel>=0.41
""")

# Import names, each with its distribution where that differs. No other is installed for an import
# alone: a missing `utils` or `config` is the project's own, and on an index it is a stranger's.
_IMPORTS = """
    Levenshtein PIL=pillow albumentations astor attr=attrs bert4keras bidict Bio=biopython bokeh
    boto3 bs4=beautifulsoup4 chardet cleverhans click cloudpickle colorama coloredlogs colorlog
    configargparse cv2=opencv-python cvxopt cvxpy Cython dask dateutil=python-dateutil decorator
    deepctr deepdish dill docopt dotmap easydict editdistance edward efficientnet emoji fire flask
    ftfy future gast gensim gflags=python-gflags gin=gin-config glob2 gpflow GPUtil
    graph_nets graphviz gym hickle hyperopt imageio imblearn=imbalanced-learn imgaug imutils
    ipdb ipywidgets jieba jinja2 joblib jsonlines keras_bert keras_self_attention kfac librosa
    lifelines lightgbm lmdb lxml matplotlib mock moviepy mpl_toolkits=matplotlib msgpack mtcnn
    multipledispatch munch munkres natsort networkx nibabel nltk nose numba numexpr openpyxl
    pandas past=future pathos plotly plyfile prettytable progress progressbar=progressbar2 psutil
    pycocotools pydicom pydot pydub pygame pyglet pylab=matplotlib pymongo pypinyin pyprind pytest
    python_speech_features pytz pywt=pywavelets rdkit redis regex requests resampy rl=keras-rl
    sacrebleu sacred seaborn sentencepiece setproctitle shapely SimpleITK simplejson
    skimage=scikit-image sklearn=scikit-learn skopt=scikit-optimize sonnet=dm-sonnet
    sortedcontainers soundfile spacy spektral stable_baselines statsmodels sympy tables tabulate
    tcn=keras-tcn tensor2tensor tensorboard tensorboardX tensorflow_datasets tensorflow_gan
    tensorflow_hub tensorflow_probability tensorforce tensorlayer tensorpack termcolor texttable
    tf_slim tflearn tifffile toml toolz toposort trfl trimesh ujson umap=umap-learn unidecode
    attrdict colored community=python-louvain dominate fuzzywuzzy
    hdbscan hdf5storage hyperas igraph inflect ipyparallel langdetect matplotlib_venn mir_eval mne
    parameterized pretty_midi pyemd pyhocon pyquaternion rouge
    scikitplot=scikit-plot seqeval spectral textblob transforms3d wfdb wordcloud
    werkzeug wget wrapt xgboost xlrd xlsxwriter xlwt xmltodict yacs yaml=pyyaml zmq=pyzmq
"""
IMPORTS = {
    module: canonicalize_name(distribution or module)
    for module, _, distribution in (each.partition("=") for each in _IMPORTS.split())
}
# Libraries import these without declaring them, mostly because TensorFlow installed them.
UNDECLARED = {"astor", "gast", "tensorflow_probability", "termcolor", "wrapt"}


def is_tensorflow(name: str) -> bool:
    return bool(re.fullmatch(_TENSORFLOW, name))


def why_left_out(name: str) -> str | None:
    if name.replace("-", "_") in sys.stdlib_module_names:
        return "it is part of Python"
    return next((why for names, why in _LEFT_OUT.items() if re.fullmatch(names, name)), None)


def current_name(spelling: str) -> str:
    name: str = canonicalize_name(spelling)
    name = _RENAMED.get(name, name)
    if re.fullmatch(r"opencv(-contrib)?-python", name) and not _has_opengl():
        return f"{name}-headless"
    return name


@functools.cache
def _has_opengl() -> bool:
    """OpenCV's usual build cannot be imported on a server without it."""
    return sys.platform != "linux" or bool(ctypes.util.find_library("GL"))

"""Old uses of libraries run in the user's modules. Those of an absent library are skipped."""

import numpy as np
import pytest
import scipy.io.wavfile
from projects import adapted

from evergraph.legacy.dropped.learning import with_random_state

IMPORTS = {
    "numpy": "import json, os, random",
    "scipy": "import scipy.interpolate, scipy.linalg, scipy.stats, scipy.spatial",
    "PIL": "from PIL import Image, ImageDraw, ImageFont",
    "matplotlib": "import matplotlib; matplotlib.use('Agg'); import matplotlib.pyplot as plt",
    "sklearn": "from sklearn import cluster, metrics, model_selection",
    "skimage": "from skimage import color, io, measure, transform",
    "imageio": "import imageio.v2 as imageio; from PIL import Image",
    "cv2": "import cv2",
    "h5py": "import h5py",
    "networkx": "import networkx as nx",
    "pandas": "import pandas as pd; t = pd.DataFrame({'a': [1, 2], 'b': [3, 4]})",
}
CASES = [
    ("numpy", "r = np.block(np.meshgrid([1], [2, 3])).tolist()", [[1, 2], [1, 3]]),
    ("numpy", "r = len(np.broadcast_arrays(1, [2]) + [np.atleast_1d(3)])", 3),
    ("numpy", "r = np.unique([[1], [2, 3], [1]]).tolist()", [[1], [2, 3]]),
    ("numpy", "r = np.eye(3)[[slice(1), slice(2)]].shape", (1, 2)),
    ("numpy", "r = (np.uint8([200]) * 256 + (np.uint8(200) << 8)).tolist()", [102400]),
    ("numpy", "r = (-1 * np.uint8([200])).tolist(), (np.int32([2]) * 999).dtype", ([-200], "i4")),
    (
        "numpy",
        "a, n = np.uint8([255]), 512; r = n * a[0], a.max() + 1, a[0] + a[0]",
        (130560, 256, 254),
    ),
    ("numpy", "a, r = np.uint8([200]), 100; r += a[0]", 300),
    ("numpy", "r = np.array([-1, 0], np.uint8); r[1] = -2; r = r.tolist()", [255, 254]),
    ("numpy", "r = np.ones(3) == [], np.ones(3) != [], [] == []", (False, True, True)),
    ("numpy", "r = np.reshape([1, 2], newshape=(2, 1)).shape", (2, 1)),
    ("numpy", "r = np.expand_dims(np.ones(2), 3).shape", (2, 1)),
    ("numpy", "r = np.histogram([0, 2], 1, normed=True)[0].tolist()", [0.5]),
    ("numpy", "r = np.percentile([1, 2], 50, interpolation='lower')", 1),
    ("numpy", "r = len(np.random.permutation([[1], [1, 2]])), np.shape([[1], []])", (2, (2,))),
    ("numpy", "r = np.delete([1, 2], np.array([])).tolist()", [1, 2]),
    ("numpy", "from numpy.lib.arraypad import pad; r = len(pad([1], 1))", 3),
    ("numpy", "r = json.dumps([np.float32(0.25) * 2.0])", "[0.5]"),
    ("numpy", "with open(os.devnull, 'rU') as file: r = file.read()", ""),
    ("numpy", "random.seed(np.int64(3)); r = random.random() == random.Random(3).random()", True),
    (
        "numpy",
        "def hist(normed): return normed\nr = hist(normed=2), 'a b'.split()",
        (2, ["a", "b"]),
    ),
    ("scipy", "r = scipy.stats.mode([1, 2, 2])[0][0]", 2),
    ("scipy", "r = scipy.spatial.distance.euclidean([[0, 3]], [[4, 0]])", 5),
    ("scipy", "r = scipy.linalg.eigh(np.diag([1, 2]), eigvals=(1, 1))[0].tolist()", [2]),
    ("scipy", "r = scipy.interpolate.interp2d([0, 1], [0, 2], [[0, 1], [4, 5]])(1, 1)[0]", 3),
    ("PIL", "r = Image.fromarray(np.int8([[-1]]), 'L').getpixel((0, 0))", 255),
    (
        "PIL",
        "i = Image.new('L', (9, 9)); d = ImageDraw.Draw(i); d.rectangle([5, 5, 1, 1], 9)\n"
        "r = i.getbbox(), d.textsize('ab') == ImageFont.load_default().getsize('ab')",
        ((1, 1, 6, 6), True),
    ),
    ("matplotlib", "r = plt.figure().add_subplot(2.0, 1, 1).hist([0, 2], 1, normed=1)[0][0]", 0.5),
    (
        "matplotlib",
        "a = plt.figure().gca(); a.loglog([1, 2], basex=2)\n"
        "r = a.xaxis.get_transform().base, a.yaxis.get_transform().base",
        (2, 10),
    ),
    ("matplotlib", "r = plt.figure().gca(projection='3d').name", "3d"),
    (
        "matplotlib",
        "c = plt.figure(figsize=(1, 1), dpi=4).canvas; c.set_window_title('a'); c.draw()\n"
        "r = len(c.tostring_rgb())",
        48,
    ),
    ("sklearn", "r = metrics.confusion_matrix([0], [0], [0, 1]).shape", (2, 2)),
    ("sklearn", "r = model_selection.KFold(3, random_state=1).n_splits", 3),
    ("sklearn", "r = cluster.KMeans(2, n_jobs=1).n_clusters", 2),
    ("skimage", "r = round(measure.compare_psnr(np.zeros(4), np.full(4, 0.1)))", 20),
    ("skimage", "r = transform.rescale(np.ones((2, 2, 3)), 2, multichannel=True).shape", (4, 4, 3)),
    ("skimage", "r = color.rgb2grey(np.ones((2, 2))).shape", (2, 2)),
    ("skimage", "io.imsave('a.png', np.eye(2) / 5); r = io.imread('a.png').max()", 51),
    (
        "imageio",
        "imageio.imwrite('a.png', [[[-1.0], [0], [4]]])\n"
        "r = imageio.imread('a.png', as_gray=True).tolist()",
        [[0, 51, 255]],
    ),
    (
        "imageio",
        "imageio.mimsave('a.gif', [np.eye(2), 1 - np.eye(2)], duration=0.5)\n"
        "with Image.open('a.gif') as film: r = film.info['duration']",
        500,
    ),
    (
        "cv2",
        "i = cv2.rectangle(np.zeros((5, 5), 'u1'), (np.float32(1.5), 1), (3, 3), 9, -1)\n"
        "_, outlines, _ = cv2.findContours(i, 0, 2); r = int(i.sum()), len(outlines)",
        (81, 1),
    ),
    ("h5py", "with h5py.File('a.h5') as f: f['a'] = [7]; r = f['a'].value.tolist()", [7]),
    ("networkx", "r = nx.adjacency_matrix(nx.path_graph(3)).sum(1).tolist()", [[1], [2], [1]]),
    (
        "networkx",
        "r = nx.path_graph(2).node[0], nx.to_numpy_matrix(nx.path_graph(2)).size",
        ({}, 4),
    ),
    ("pandas", "r = t.ix[1, 1], t.ix[0, 'a'], list(t.drop('a', 1))", (4, 1, ["b"])),
    ("pandas", "r = t.append({'a': 5, 'b': 6}, ignore_index=True).a.tolist()", [1, 2, 5]),
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("library", "program", "result"), CASES)
def test_old_use(library, program, result, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert adapted(f"import numpy as np\n{IMPORTS[library]}\n{program}")["r"] == result


def test_librosa_takes_its_options_by_position(tmp_path):
    import librosa

    found = adapted(f"""
        import librosa, numpy as np
        basis = librosa.filters.mel(8000, 64, 5, fmax=3000)
        librosa.output.write_wav({str(tmp_path / "a.wav")!r}, np.float32([0.5, -0.25]), 8000, True)
        decibels = librosa.logamplitude(np.array([1.0, 10.0]), ref_power=np.max)
    """)
    assert (found["basis"] == librosa.filters.mel(sr=8000, n_fft=64, n_mels=5, fmax=3000)).all()
    assert scipy.io.wavfile.read(tmp_path / "a.wav")[1].tolist() == [1.0, -0.5]
    assert found["decibels"].tolist() == [-10.0, 0.0]


@pytest.mark.parametrize("norm", ["norm=1", "0.0, None, False, 1"])
def test_a_mel_norm_of_1_gives_filters_of_equal_area(norm):
    import librosa

    found = adapted(f"import librosa\nbasis = librosa.filters.mel(8000, 64, 5, {norm})")
    assert (found["basis"] == librosa.filters.mel(sr=8000, n_fft=64, n_mels=5, norm="slaney")).all()


def test_hyperopt_draws_its_seeds_from_a_random_state():
    drawn = with_random_state(lambda rstate: rstate.integers(1000), rstate=np.random.RandomState(1))
    assert drawn == 37


@pytest.mark.parametrize("decorator", ["njit", "numba.jit(nopython=True)"])
def test_numba_compiles_a_function_as_it_was_written(decorator):
    found = adapted(f"""
        import numba, numpy as np
        from numba import njit

        @{decorator}
        def total(x):
            return np.sum(np.square(x)) + np.zeros(3)[0]
    """)
    assert found["total"](np.full(3, 2.0)) == 12


def test_jinja_takes_the_extensions_that_are_now_built_in():
    found = adapted("""
        from jinja2 import Environment
        page = Environment(extensions=["jinja2.ext.with_", "jinja2.ext.do"])
    """)
    template = found["page"].from_string(
        "{% with a = [] %}{% do a.append(1) %}{{ a }}{% endwith %}"
    )
    assert template.render() == "[1]"


def test_onnx_takes_an_empty_list_for_integers():
    found = adapted("""
        from onnx import helper
        node = helper.make_node("Conv", ["x"], ["y"], name="c", pads=[], group=2)
        lone = helper.make_attribute("pads", [])
    """)
    group, pads = found["node"].attribute
    assert (group.i, pads.type) == (2, pads.INTS) and pads == found["lone"]


def test_a_delegated_method_exists_only_if_the_delegate_has_it():
    found = adapted("""
        from sklearn.feature_selection.base import SelectorMixin
        from sklearn.utils.metaestimators import if_delegate_has_method

        class Wrapper:
            def __init__(self, inner):
                self.inner = inner

            @if_delegate_has_method(delegate=("fitted", "inner"))
            def upper(self):
                return self.inner.upper()
    """)
    assert found["Wrapper"]("a").upper() == "A" and not hasattr(found["Wrapper"](1), "upper")

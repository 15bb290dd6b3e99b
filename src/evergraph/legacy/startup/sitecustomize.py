"""Turns Evergraph on in a child of `evergraph run`; see legacy/children.py.

Any Python on the machine may read this file, Python 2 included, so it acts only in the one that
Evergraph runs on. It then gives way to the `sitecustomize` that it hides, if there is one.
"""

import os
import sys

_folder = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [entry for entry in sys.path if entry != _folder]

if os.environ.get("EVERGRAPH_PYTHON_PREFIX") == sys.prefix:
    _source_root = os.path.dirname(os.path.dirname(os.path.dirname(_folder)))
    sys.path.insert(0, _source_root)
    try:
        from evergraph.legacy import children
    finally:
        sys.path.remove(_source_root)
    children.resume()

_this_module = sys.modules.pop("sitecustomize")
try:
    __import__("sitecustomize")
except ImportError:
    sys.modules["sitecustomize"] = _this_module

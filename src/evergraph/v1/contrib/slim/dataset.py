"""slim.dataset"""

from evergraph.contrib.slim.providers import Dataset

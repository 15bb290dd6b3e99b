"""slim.data_provider"""

from evergraph.contrib.slim.providers import DataProvider

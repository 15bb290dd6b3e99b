"""slim.dataset_data_provider"""

from evergraph.contrib.slim.providers import DatasetDataProvider

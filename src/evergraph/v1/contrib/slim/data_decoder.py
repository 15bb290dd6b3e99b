"""slim.data_decoder"""

from evergraph.contrib.slim.example_decoder import DataDecoder

from sequences.probes import cells, decoders, labelling, networks, unrolled_models
from sequences.probing import PROBES

"""tf.image: reading, writing, resizing, cropping and adjusting images."""

from evergraph.ops.images import regions as _regions, warping as _warping
from evergraph.ops.images.boxes import *
from evergraph.ops.images.codecs import *
from evergraph.ops.images.colours import *
from evergraph.ops.images.framing import *
from evergraph.ops.images.measures import *
from evergraph.ops.images.resizing import *
from evergraph.ops.images.suppression import *

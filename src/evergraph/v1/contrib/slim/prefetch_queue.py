"""slim.prefetch_queue"""

from evergraph.contrib.slim.queues import prefetch_queue

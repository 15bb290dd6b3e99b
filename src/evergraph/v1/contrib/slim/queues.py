"""slim.queues"""

from evergraph.contrib.slim.queues import NestedQueueRunnerError, QueueRunners

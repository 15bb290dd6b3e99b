"""tf.contrib.learn.monitors"""

from evergraph.contrib.learn.monitors import (
    BaseMonitor,
    EveryN,
    PrintTensor,
    RunHookAdapterForMonitors,
    ValidationMonitor,
    replace_monitors_with_hooks,
)
from evergraph.train.hooks import NanLossDuringTrainingError

"""The slot of the day, from a time index's frequency. pandas 3 dropped an offset's `delta`."""

import pandas as pd

times = pd.date_range("2015-06-01", periods=4, freq="15min")
slots = (times.hour * 60 + times.minute) * 60 // times.freq.delta.total_seconds()
print([int(slot) for slot in slots])

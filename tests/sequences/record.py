"""Rewrites a file of `recorded/`. From tests/, with TensorFlow: python -m sequences.record 1.15

Further arguments are the starts of the names of the probes to record; the rest are kept.
"""

import json
import sys
from pathlib import Path

from sequences.probes import PROBES
from sequences.probing import digest


def recorded_path(release):
    return Path(__file__).with_name("recorded") / f"{release}.json"


def main(release, *prefixes):
    import tensorflow as tf

    path = recorded_path(release)
    old = json.loads(path.read_text()) if prefixes else {}
    lines = []
    for name, (span, model) in sorted(PROBES.items()):
        if release not in span:
            continue
        try:
            is_kept = name in old and not name.startswith(prefixes)
            found = old[name] if is_kept else digest(tf, model)
        except Exception as error:
            print(f"{release} refuses {name}: {type(error).__name__}: {str(error)[:200]}")
        else:
            lines.append(f'"{name}": {json.dumps(found)}')
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main(*sys.argv[1:])

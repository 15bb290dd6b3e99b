import sys
import types
from pathlib import Path

from projects import Project, adapted

SAMPLES = Path(__file__).parent / "samples"


def test_old_uses_print_what_the_old_releases_printed(tmp_path):
    result = Project(tmp_path).run((SAMPLES / "drift.txt").read_bytes())
    assert result.stdout.splitlines() == (SAMPLES / "drift.out").read_text().splitlines()


def test_what_only_looks_like_pandas_is_left_alone():
    found = adapted("""
        import math, os, pandas, numpy as np
        class Box:
            loc, delta, values = {}, 3, [1]
            def __init__(self): self.__own, self.rows = {}, {"a": [0, 0]}
            def fill(self):
                self.__own["k"] = self.loc["k"] = self.rows["a"][1] = self.values[0] = 2
                self.rows["a"][:1] += [5]
                return self.__own, self.loc, self.rows, list(self.rows.values()), self.delta
        result = Box().fill(), math.floor(np.ones(1)), "a b".split(" ", 1), np.ones(2).reshape(1, 2).sum()
    """)  # noqa: E501
    boxed = ({"k": 2}, {"k": 2}, {"a": [0, 5, 2]}, [[0, 5, 2]], 3)
    assert found["result"] == (boxed, 1, ["a", "b"], 2)


def test_a_current_gym_answers_in_the_way_that_the_module_expects(monkeypatch):
    class Env:
        def reset(self):
            return "start", {}

        def step(self, action):
            return "next", 1.0, False, True, {}

    monkeypatch.setitem(sys.modules, "gym", types.SimpleNamespace(Env=Env))
    old = adapted("import gym\nenv = gym.Env()\nresult = env.reset(), env.step(0)")
    assert old["result"] == ("start", ("next", 1.0, True, {"TimeLimit.truncated": True}))
    assert adapted("import gym\nenv = gym.Env()\nstate, info = env.reset()")["state"] == "start"

"""gym as it was before 0.26, for those who have a later one; `evergraph setup` installs 0.17."""

import ast
import re
import sys
from typing import Any

from evergraph.base import messages
from evergraph.legacy import rewriting


def adapt(tree: ast.Module) -> None:
    """Rewrites `env.reset()`, `env.step()` and `env.seed()`, unless the module expects today's."""
    methods = []
    for node in ast.walk(tree):
        match node:
            case (
                ast.Assign([ast.Tuple([_, _, _, _, _])], ast.Call(ast.Attribute(attr="step")))
                | ast.Assign([ast.Tuple([_, _])], ast.Call(ast.Attribute(attr="reset")))
                | ast.Subscript(ast.Call(ast.Attribute(attr="reset")))
            ):
                return
            case ast.Call(ast.Attribute(owner, "reset" | "seed" | "step") as method):
                methods += [method] * bool(re.search("env|game", rewriting.last_name(owner), re.I))
    for method in methods:
        method.value = rewriting.call("games.as_it_was", method.value, method.value)


def _is_new(gym: Any) -> bool:
    return gym is not None and not hasattr(gym.Env, "seed")


def as_it_was(env: Any) -> Any:
    gym = sys.modules.get("gym")
    return _OldInterface(env) if gym and isinstance(env, gym.Env) and _is_new(gym) else env


class _OldInterface:
    """The program's own environments answer in the old way already."""

    def __init__(self, env: Any) -> None:
        self._env = env

    def reset(self, *args: Any, **options: Any) -> Any:
        result = self._env.reset(*args, **options)
        has_info = isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)
        return result[0] if has_info else result

    def step(self, *args: Any, **options: Any) -> Any:
        result = self._env.step(*args, **options)
        if len(result) != 5:
            return result
        observation, reward, has_ended, is_cut_short, info = result
        cut = {"TimeLimit.truncated": not has_ended} if is_cut_short else {}
        return observation, reward, has_ended or is_cut_short, info | cut

    def seed(self, seed: int | None = None) -> Any:
        if hasattr(self._env, "seed"):
            return self._env.seed(seed)
        self._env.unwrapped.np_random, seed = sys.modules["gym.utils.seeding"].np_random(seed)
        return [seed]


def make_newest(make: Any, id: Any, *args: Any, **options: Any) -> Any:
    """Only the newest version of each environment is kept."""
    gym = sys.modules["gym"]
    if _is_new(gym):  # Its checker uses a name that NumPy has dropped.
        options.setdefault("disable_env_checker", True)
    try:
        return make(id, *args, **options)
    except gym.error.DeprecatedEnv as error:
        stem, _, version = id.rpartition("-v")
        later = [
            n for n in re.findall(rf"{re.escape(stem)}-v(\d+)", str(error)) if int(n) > int(version)
        ]
        if not later:
            raise
    messages.notice(f"the installed gym has no {id}, so {stem}-v{later[-1]} stands in for it")
    return make(f"{stem}-v{later[-1]}", *args, **options)

"""Writes small programs into a folder and runs the `evergraph` command on them."""

import ast
import builtins
import os
import subprocess
import sys
import textwrap

from evergraph.legacy import rewriting, support, translation

EVERGRAPH = [sys.executable, "-m", "evergraph"]


class Project:
    def __init__(self, tmp_path):
        self.folder = tmp_path / "my 项目"
        self.folder.mkdir()
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith("EVERGRAPH_")}
        self.environment["XDG_CACHE_HOME"] = str(tmp_path.parent / "cache")

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        data = content if isinstance(content, bytes) else textwrap.dedent(content).lstrip().encode()
        path.write_bytes(data)
        return path

    def start(self, *command, **environment):
        return subprocess.Popen(
            command,
            cwd=self.folder,
            env=self.environment | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
        )

    def execute(self, *command, **environment):
        with self.start(*command, **environment) as process:
            try:
                output, errors = process.communicate(timeout=200)
            finally:
                process.kill()
        return subprocess.CompletedProcess(command, process.returncode, output, errors)

    def evergraph(self, *arguments, **environment):
        return self.execute(*EVERGRAPH, *arguments, **environment)

    def run(self, source, *options, **environment):
        """Runs `source` as main.py, which must succeed."""
        self.write("main.py", source)
        result = self.evergraph("run", *options, "main.py", **environment)
        assert result.returncode == 0, result.stderr
        return result


def adapted(program):
    tree = translation.translate(ast.parse(textwrap.dedent(program)), translation.Dialect.PYTHON3)
    namespace = {"__builtins__": vars(builtins) | {rewriting.SUPPORT: support}}
    exec(compile(tree, "program.py", "exec"), namespace)
    return namespace

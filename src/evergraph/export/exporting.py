"""Exports a model to files, which appear only once they are whole and have passed their check."""

import importlib.util
import itertools
import os
import runpy
import tempfile
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from safetensors.torch import save_file

from evergraph import ops
from evergraph.base import errors
from evergraph.export import refusals, rules, samples  # noqa: F401
from evergraph.export.program import Sizes, Statement, walk
from evergraph.export.samples import Arrays, Sample
from evergraph.export.selection import Selection
from evergraph.export.source.writing import write_source
from evergraph.export.state import written_by
from evergraph.export.translation import needed_ops, translate
from evergraph.export.values import Unsupported
from evergraph.export.weights import find_weights
from evergraph.formats import files, protos
from evergraph.graph import Operation
from evergraph.ops.values import to_numpy, torch_dtype

Runner = Callable[[Arrays], Mapping[str, Any]]

# Of an output's largest value. Rounding stays far below this, but for a flipped step of quantizing.
_TOLERANCE = 0.02
_SAMPLE_SECONDS = 60
_MOST_PROTO_BYTES = (1 << 31) - (1 << 26)
_DRAWS = ("rand", "dropout", "multinomial", "truncated_normal")


class Export:
    """`shapes` gives sizes that the graph leaves out. `notes` is what the user should know."""

    def __init__(
        self, session: Any, selection: Selection, shapes: Mapping[str, Sizes] | None = None
    ) -> None:
        self._session, self._selection = session, selection
        self.notes: list[str] = []
        for key, sizes in (shapes or {}).items():
            if key not in selection.inputs:
                raise ValueError(f"{key} is not one of the inputs: {', '.join(selection.inputs)}.")
            selection.inputs[key].set_shape(sizes)
        self._needed = needed_ops(selection.demand())
        self._weights = find_weights(session, self._needed)
        inputs, outputs = list(selection.inputs.values()), list(selection.outputs.values())
        self._program = translate(
            list(selection.inputs.items()), outputs, self._weights, selection.fixed
        ).program
        self._sizes = {
            key: samples.likely_sizes(x, x is inputs[0]) for key, x in selection.inputs.items()
        }
        statements = list(walk(self._program.body))
        self._draws = [each for each in statements if any(word in each.text for word in _DRAWS)]
        self._refused = dict(each.refusal for each in statements if each.refusal)
        if unfed := [op.name for op in self._refused if op.definition.type == "Placeholder"]:
            raise ValueError(
                f"The outputs also depend on {', '.join(unfed)}: add that to --inputs, or give it "
                "a value with --set NAME=VALUE."
            )
        self._refused |= {
            x.op: "is an input that holds strings" for x in inputs if x.dtype.kind == "s"
        }
        if any("dropout" in each.text for each in self._draws):
            self.notes.append("The graph drops out on every run; --no-dropout takes that out.")
        if self._draws and any(op.attrs.get("seed2") for op in self._needed):
            self.notes.append(
                "The graph's random seeds are left out: seed the new runtime instead."
            )

    def _op_of(self, statement: Statement) -> Operation:
        # A branch or a loop has its scope's name, which may be that of no op.
        named = (op for op in self._needed if op.name == statement.origin)
        scope = statement.origin.rpartition("/")[0]
        inner = (op.block.owner for op in self._needed if op.block and op.name.startswith(scope))
        return next(filter(None, itertools.chain(named, inner)))

    def _refuse(self, more: Mapping[Statement, str]) -> None:
        if reasons := self._refused | {self._op_of(each): why for each, why in more.items()}:
            raise ValueError(refusals.explain(self._selection, reasons, self._weights))

    def _run(self, inputs: Arrays) -> Arrays:
        selection = self._selection
        with self._session.graph.as_default():  # Each run starts from the exported state.
            changed = {each for op in self._needed for each in written_by(op)}
            resets = [ops.assign(x, to_numpy(self._weights[x].value)) for x in changed]
        self._session.run(resets)
        feeds = {x: inputs[key] for key, x in selection.inputs.items()} | selection.fixed
        options = protos.RunOptions(timeout_in_ms=1000 * _SAMPLE_SECONDS)
        return self._session.run(selection.outputs, feeds, options)

    def _samples(self, given: Arrays | None) -> list[Sample]:
        inputs = self._selection.inputs
        if given is not None:
            if missing := [key for key in inputs if key not in given]:
                raise ValueError(f"The sample has no array named {', '.join(missing)}.")
            arrays = {key: given[key].astype(x.dtype.as_numpy_dtype) for key, x in inputs.items()}
            for key, x in inputs.items():
                if x.shape.rank is None:
                    self._sizes[key] = (None,) * arrays[key].ndim
            return [samples.sampled(self._run, arrays, bool(self._draws))]
        failures = []
        for sizes in self._sizes, *samples.other_sizes(inputs, self._sizes):
            try:
                found = samples.find_samples(self._run, inputs, sizes, bool(self._draws))
            except (errors.OpError, ValueError) as error:
                failures.append(str(error).splitlines()[0])
                if isinstance(error, errors.DeadlineExceededError):
                    break
            else:
                self._sizes = sizes
                return found
        self.notes.append(
            "Not checked, for the Session took none of the made-up inputs: give real ones "
            f"with --sample. It said: {failures[0]}"
        )
        return []

    def write(self, path: str, sample: Arrays | None = None, check: bool = True) -> list[str]:
        """Writes `.py` and `.safetensors`, or `.onnx`. Gives the paths of the files."""
        is_onnx = path.lower().endswith(".onnx")
        self._refuse(_onnx_writer().refusals(self._program) if is_onnx else {})
        folder, name = files.folder_of(path), os.path.basename(path)
        with (
            files.op_errors(path),
            tempfile.TemporaryDirectory(".tmp", ".evergraph-", folder) as stage,
        ):
            found = self._samples(sample) if check else []
            run = (self._write_onnx if is_onnx else self._write_source)(os.path.join(stage, name))
            if found:
                self._check(run, found)
            # The file that was asked for comes last, so that it never lacks its weights.
            written = sorted(os.listdir(stage), key=name.__eq__)
            for each in written:
                with open(os.path.join(stage, each), "rb+") as file:
                    files.sync(file)
                files.publish(file.name, os.path.join(os.path.dirname(path), each))
        return [os.path.join(os.path.dirname(path), each) for each in written[::-1]]

    def _write_source(self, path: str) -> Runner:
        text, state = write_source(self._program, self._selection.inputs, self._selection.outputs)
        with open(path, "w", encoding="ascii") as file:
            file.write(text)
        if wide := [key for key, x in state.items() if x.dtype == torch.complex128]:
            raise ValueError(f"safetensors cannot hold complex128, as {', '.join(wide)} needs.")
        save_file(state, weights := f"{os.path.splitext(path)[0]}.safetensors")
        os.chmod(weights, os.stat(path).st_mode)

        def run(inputs: Arrays) -> dict[str, Any]:
            with torch.no_grad():
                model = runpy.run_path(path)["load"]()
                found = model(**{key: torch.tensor(x) for key, x in inputs.items()})
            return {key: to_numpy(x) for key, x in found.items()}

        return run

    def _write_onnx(self, path: str) -> Runner:
        import onnx

        writer, inputs = _onnx_writer(), self._selection.inputs
        described = {
            key: (torch_dtype(x.dtype), x.shape.sizes or (None,) * len(self._sizes[key]))
            for key, x in inputs.items()
        }
        unranked = [key for key, x in inputs.items() if x.shape.rank is None]
        try:
            model = writer.write_onnx(
                self._program, described, list(self._selection.outputs), unranked
            )
        except Unsupported as error:
            raise ValueError(f"ONNX cannot hold this model, which {error}.") from None
        except writer.Failure as error:
            if unranked and "refused by ONNX" in error.args[1]:
                ranks = ", ".join(f"{len(self._sizes[key])} for {key}" for key in unranked)
                raise ValueError(
                    f"The graph does not say how many axes its inputs have. With {ranks}, "
                    f"{error.args[0].origin} {error.args[1]}. Give --shape or --sample."
                ) from None
            self._refuse(dict([error.args]))
        for side in model.graph.input:
            if side.name in unranked and side.type.tensor_type.HasField("shape"):
                rank = len(self._sizes[side.name])
                self.notes.append(f"Took {side.name} to have {rank} axes; --shape says otherwise.")
        if states := [each.name for each in model.graph.input[len(inputs) :]]:
            more = f" and {len(states) - 1} more" * (len(states) > 1)
            self.notes.append(
                f"The model assigns to {states[0]}{more}. ONNX keeps no state, so each such "
                "variable is an optional input, and its new value is the output NAME_next."
            )
        is_large = sum(len(each.raw_data) for each in model.graph.initializer) > _MOST_PROTO_BYTES
        data = f"{os.path.basename(path)}.data"
        onnx.save(model, path, "protobuf", save_as_external_data=is_large, location=data)
        names = [each.name for each in model.graph.output]

        def run(inputs: Arrays) -> dict[str, Any]:
            import onnxruntime

            options = onnxruntime.SessionOptions()
            options.log_severity_level = 4
            session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
            return dict(zip(self._selection.outputs, session.run(names, inputs)))

        return run

    def _check(self, run: Runner, found: Sequence[Sample]) -> None:
        advice = "so nothing was written. --no-check writes it all the same"
        try:
            gaps = [gap for each in found for gap in samples.differences(each, run(each.inputs))]
        except Exception as error:  # onnxruntime's errors have no common base.
            raise ValueError(f"The export fails on a sample, {advice}. It said: {error}") from error
        if gaps and (worst := max(gaps)).relative > _TOLERANCE:
            how = f"by {worst.absolute:.3g}" if np.isfinite(worst.absolute) else "in shape or kind"
            raise ValueError(
                f"The export's {worst.output} differs from the Session's {how}, {advice}."
            )
        shapes = dict.fromkeys(
            ", ".join(f"{key} {list(x.shape)}" for key, x in each.inputs.items()) for each in found
        )
        largest = max((gap.absolute for gap in gaps), default=0.0)
        self.notes.append(
            f"Largest difference from the Session: {largest:.3g}"
            + f" (with {'; '.join(shapes)})" * any(shapes)
        )
        if not any(x.size for each in found for x in each.outputs.values()):
            self.notes.append(
                "The outputs were empty there; --sample gives real inputs to check on."
            )
        if random := sorted(set.intersection(*(each.random for each in found))):
            self.notes.append(f"Random, and so checked only for type and rank: {', '.join(random)}")


def _onnx_writer() -> Any:
    if missing := [name for name in ("onnx", "onnxruntime") if not importlib.util.find_spec(name)]:
        raise ValueError(
            f"Writing ONNX needs {' and '.join(missing)}: pip install 'evergraph[onnx]'"
        )
    from evergraph.export.onnx import writing

    return writing

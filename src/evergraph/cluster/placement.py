"""Decides which task takes each step of a program."""

from collections.abc import Callable

from evergraph.base import dtypes, errors
from evergraph.cluster.addresses import matches
from evergraph.cluster.hoisting import hoist_reads
from evergraph.graph import Operation, Tensor
from evergraph.runtime.program import Kind, Program, Step

Assignment = dict[Step, str]

_CHECKPOINT_OPS = {
    "Save", "SaveSlices", "SaveV2", "Restore", "RestoreSlice", "RestoreV2", "MergeV2Checkpoints",
}  # fmt: skip
_SHARING = "shared_name", "use_node_name_sharing"


def runs_python(op: Operation) -> bool:
    """Whether the op may call functions of the program that built it, as a pipeline does."""
    op_type = op.definition.type
    return "token" in op.definition.attrs or "Dataset" in op_type or "Iterator" in op_type


def is_work(step: Step) -> bool:
    """The other steps belong to no task: a constant is copied to wherever it is used."""
    return step.kind is not Kind.NOTHING and step.kind is not Kind.CONSTANT


def _resource_input(op: Operation) -> Tensor | None:
    return next((each for each in op.inputs if each.dtype.base_dtype is dtypes.resource), None)


def _origin(handle: Tensor) -> Operation:
    """The op that makes the resource."""
    while True:
        op, index = handle.op, handle.value_index
        earlier: Tensor | None
        if op.type == "If":
            earlier = op.blocks[0].results[index]
        elif op.type == "While":
            earlier = op.inputs[index]
        elif op.type == "BlockParameter" and op.block and op.block.owner:
            earlier = op.block.owner.inputs[op.block.parameters.index(handle)]
        else:
            earlier = _resource_input(op)
        if earlier is None:
            return op
        handle = earlier


class Placer:
    """`home` is the session's target. `client` is the same, unless the client has no server."""

    def __init__(
        self,
        tasks: list[str],
        home: str,
        client: str,
        soft: bool,
        has_folders: Callable[[str], bool],
    ) -> None:
        self._tasks, self.home, self._client = tasks, home, client
        self._soft, self._has_folders = soft, has_folders
        self._candidates: dict[str, list[str]] = {}
        self._group_leaders: dict[bytes, Operation] = {}

    def task_of(self, op: Operation) -> str:
        if runs_python(op):
            return self._client
        if op.definition.type == "VariableV2":
            op = self._group_leader(op)
        if op.device not in self._candidates:
            self._candidates[op.device] = self._matching(op)
        candidates = self._candidates[op.device]
        # Every session must find shared state in one place. The rest saves a trip by staying home.
        is_shared = op.definition.type == "VariableV2" or any(map(op.attrs.get, _SHARING))
        is_shared = is_shared and not op.attrs.get("_per_worker")
        task = self.home if self.home in candidates and not is_shared else candidates[0]
        if op.definition.type in _CHECKPOINT_OPS and not self._has_folders(task):
            return self._client
        return task

    def _group_leader(self, variable: Operation) -> Operation:
        """Colocated variables, such as one and its slots, go with the first that names a job."""
        group = variable.colocation_groups()[0]
        if group not in self._group_leaders:
            everything = variable.graph.get_operations()
            variables = [op for op in everything if op.definition.type == "VariableV2"]
            for op in sorted([*variables, variable], key=lambda op: "/job:" not in op.device):
                self._group_leaders.setdefault(op.colocation_groups()[0], op)
        return self._group_leaders[group]

    def _matching(self, op: Operation) -> list[str]:
        found = [task for task in self._tasks if matches(op.device, task)]
        if found or self._soft:
            return found or self._tasks
        raise errors.InvalidArgumentError(
            None,
            op,
            f"Cannot assign a device for operation {op.name}: it was explicitly assigned to "
            f"{op.device}, but this session's tasks are {', '.join(self._tasks)}. Check the "
            f"ClusterSpec and device_filters. It was built at:\n{op.call_site}",
        )

    def assign(self, program: Program) -> Assignment:
        """Also moves reads out of the branches and loops that would fetch them from afar."""
        assignment: Assignment = {}
        for op in {step.op.device: step.op for step in program.all_steps()}.values():
            self.task_of(op)  # Even a constant is refused a task that is not there.
        # Where a program asks whether a variable has a value, a branch may guard a read of it.
        guards = any(step.op.type == "IsVariableInitialized" for step in program.all_steps())
        self._assign(program, assignment, guards)
        return assignment

    def _assign(self, program: Program, assignment: Assignment, guards: bool) -> None:
        made_on: dict[int, str] = {}
        scattered = []
        for step in filter(is_work, program.steps):
            if step.programs:
                for block in step.programs:
                    self._assign(block, assignment, guards)
                if len(inner_tasks(step, assignment)) > 1 and not guards:
                    scattered.append(step)
            elif step.op.definition.reads_shapes and step.inputs[0] in made_on:
                assignment[step] = made_on[step.inputs[0]]
            else:
                assignment[step] = self._plain_task(step)
                made_on |= dict.fromkeys(step.outputs, assignment[step])
        for read in hoist_reads(program, scattered):
            assignment[read] = self.task_of(read.op)
        for step in program.steps:
            if step.programs:
                assignment[step] = self._leader(step, inner_tasks(step, assignment))

    def _plain_task(self, step: Step) -> str:
        if not step.variables:
            handle = None if runs_python(step.op) else _resource_input(step.op)
            return self.task_of(step.op if handle is None else _origin(handle))
        tasks = {self.task_of(variable): variable for variable in step.variables}
        if len(tasks) > 1:
            where = " and ".join(f"{variable.name} on {task}" for task, variable in tasks.items())
            raise errors.InvalidArgumentError(
                None,
                step.op,
                f"Cannot colocate nodes: {step.op.name} changes {where}. Put them on one task. "
                f"It was built at:\n{step.op.call_site}",
            )
        return next(iter(tasks))

    def _leader(self, step: Step, inner: set[str]) -> str:
        """The task that takes the branch or turns the loop, and calls on the others."""
        if len(inner) == 1:
            return next(iter(inner))
        return self._client if self._client in inner else self.task_of(step.op)


def inner_tasks(step: Step, assignment: Assignment) -> set[str]:
    inner = (each for block in step.programs for each in block.all_steps())
    return {assignment[each] for each in inner if is_work(each)}

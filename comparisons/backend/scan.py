"""Run a `Scan` as one loop over time, in which each iteration handles a whole batch of points.

PyTensor's own implementation takes one point at a time, and keeps its state in the operation, where threads share it.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable, vectorize_graph
from pytensor.scan.op import Scan

from .cost import CALL_COST, TYPICAL_BATCH_SIZE, LoopStep
from .errors import InvalidPointError
from .rewrites import inlined

type CreateProgram = Callable[[Sequence[Variable], Sequence[Variable]], Any]


class _Loop:
    """The recurrence of a Scan, with `body` for its inner graph.

    Time is the first axis of each sequence and buffer. Each state has the axes `batch_shape` before its own.
    """

    def __init__(self, op: Scan, body: Any) -> None:
        self._op, self._body = op, body
        info = op.info
        self._read_taps = [*info.mit_mot_in_slices, *info.mit_sot_in_slices, *info.sit_sot_in_slices]
        self._write_taps = [*info.mit_mot_out_slices, *[(0,)] * (info.n_mit_sot + info.n_sit_sot + info.n_nit_sot)]
        self._offsets = [-min(taps) for taps in self._read_taps] + [0] * info.n_nit_sot
        self._mapped_outputs = op.inner_nitsot_outs(op.inner_outputs)

    def _get_buffers(self, values: Sequence[Any]) -> list[Any]:
        return [*self._op.outer_mitmot(values), *self._op.outer_mitsot(values), *self._op.outer_sitsot(values)]

    def _read(self, buffers: list[Any], time: int) -> list[Any]:
        """Copies of the taps, since a circular buffer may overwrite one before all outputs are stored."""
        return [
            np.array(buffer[(time + offset + tap) % len(buffer)])
            for buffer, offset, taps in zip(buffers, self._offsets, self._read_taps, strict=False)
            for tap in taps
        ]

    def _allocate_mapped(self, values: Sequence[Any], results: list[Any], batch_shape: tuple[int, ...]) -> list[Any]:
        """Buffers for the outputs without taps, whose shapes the first iteration's `results` give."""
        lengths, firsts = self._op.outer_nitsot(values), self._op.inner_nitsot_outs(results)
        return [
            np.zeros((int(length), *batch_shape, *np.shape(first)[np.ndim(first) - output.ndim :]), output.dtype)
            for length, first, output in zip(lengths, firsts, self._mapped_outputs, strict=True)
        ]

    def run(self, values: Sequence[Any], batch_shape: tuple[int, ...] = ()) -> list[Any]:
        """The outputs of the Scan for its inputs `values`."""
        op, step_count = self._op, int(values[0])
        sequences, fixed = op.outer_seqs(values), op.outer_non_seqs(values)
        if step_count < 0 or any(len(sequence) < step_count for sequence in sequences):
            raise InvalidPointError(f"a scan of {step_count} steps does not fit its sequences")
        buffers = [np.array(buffer) for buffer in self._get_buffers(values)]
        carried = list(op.outer_untraced_sit_sot(values))
        if step_count == 0:
            empty = [np.empty((0, *batch_shape, *[0] * v.ndim), v.dtype) for v in self._mapped_outputs]
            return [*buffers, *empty, *carried]

        for time in range(step_count):
            results = self._body(*(s[time] for s in sequences), *self._read(buffers, time), *carried, *fixed)
            if time == 0:
                buffers += self._allocate_mapped(values, results, batch_shape)
            remaining = iter(results)
            for buffer, offset, taps in zip(buffers, self._offsets, self._write_taps, strict=True):
                for tap in taps:
                    buffer[(time + offset + tap) % len(buffer)] = next(remaining)
            carried = op.inner_untraced_sit_sot_outs(results)
            if op.info.as_while and results[-1]:
                break

        completed = time + 1
        for index in range(op.info.n_mit_mot, len(buffers)):
            buffer, written = buffers[index], completed + self._offsets[index]
            if len(buffer) < written:
                buffers[index] = np.roll(buffer, -written, axis=0)
            elif len(buffer) > written:
                buffer[written:] = 0
                buffers[index] = buffer[: len(buffer) - (step_count - completed)]
        return [*buffers, *carried]

    def estimate_cost(self, values: Sequence[Any], call_cost: int) -> int:
        """The number of steps times the cost of the first, with `call_cost` for each NumPy call."""
        op, step_count = self._op, int(values[0])
        if step_count <= 0:
            return 0
        states = self._read(self._get_buffers(values), 0)
        first = [*(s[0] for s in op.outer_seqs(values)), *states, *op.outer_untraced_sit_sot(values)]
        call_count = self._body.step_count + len(first) + len(self._write_taps)
        return step_count * (call_count * call_cost + self._body.estimate_cost(*first, *op.outer_non_seqs(values))[0])


def _copy_inner_graph(op: Scan) -> tuple[list[Variable], list[Variable]]:
    inputs = [variable.type() for variable in op.inner_inputs]
    return inputs, inlined(op.fgraph.bind(inputs))


def _unpack(outputs: list[Any]) -> Any:
    return outputs[0] if len(outputs) == 1 else outputs


def create_scan_step(op: Scan, create_program: CreateProgram) -> LoopStep:
    """The step for one point."""
    loop = _Loop(op, create_program(*_copy_inner_graph(op)))
    return LoopStep(lambda *values: _unpack(loop.run(values)), lambda *values: loop.estimate_cost(values, CALL_COST))


def can_batch_scan(op: Scan, is_shared: list[bool]) -> bool:
    """Whether all points take the same number of steps. `is_shared` marks the inputs that are equal for all."""
    has_fixed_length = is_shared[0] and all(op.outer_nitsot(is_shared)) and not op.info.as_while
    return has_fixed_length and op.info.n_untraced_sit_sot == 0


def create_batched_scan_step(op: Scan, is_shared: list[bool], create_program: CreateProgram) -> LoopStep:
    """The step for inputs and outputs with a leading batch axis, which has length 1 where `is_shared`."""
    inputs, outputs = _copy_inner_graph(op)
    sequences_shared, fixed_shared = op.outer_seqs(is_shared), op.outer_non_seqs(is_shared)
    inner_shared = [*sequences_shared, *[False] * (len(inputs) - op.info.n_seqs - len(fixed_shared)), *fixed_shared]
    batched = {
        variable: pt.tensor(dtype=variable.dtype, shape=(None, *variable.type.shape))
        for variable, shared in zip(inputs, inner_shared, strict=True)
        if not shared
    }
    loop = _Loop(op, create_program([batched.get(v, v) for v in inputs], vectorize_graph(outputs, batched)))
    buffer_indices = range(1 + op.info.n_seqs, 1 + op.info.n_seqs + op.n_tap_outs)

    def move_time_first(values: Sequence[Any], batch_size: int) -> list[Any]:
        arranged = []
        for index, (value, shared) in enumerate(zip(values, is_shared, strict=True)):
            if shared and index not in buffer_indices:
                arranged.append(value[0])
            else:
                full = np.broadcast_to(value, (batch_size, *value.shape[1:]))
                arranged.append(full.swapaxes(0, 1) if index < buffer_indices.stop else full)
        return arranged

    def step(*values: Any) -> Any:
        batch_size = max(map(len, values))
        results = loop.run(move_time_first(values, batch_size), (batch_size,))
        return _unpack([result.swapaxes(0, 1) for result in results])

    def estimate_cost(*values: Any) -> int:
        return loop.estimate_cost(move_time_first(values, max(map(len, values))), CALL_COST // TYPICAL_BATCH_SIZE)

    return LoopStep(step, estimate_cost)

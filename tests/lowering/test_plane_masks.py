"""The simulator knows which lanes run together, so it can hold each mask to that with no GPU."""

import numpy as np
import pytest

from cube_magic.ir import ops
from cube_magic.ir.attributes import Check, Fault
from cube_magic.ir.builder import Builder
from cube_magic.ir.memory import ArrayParam
from cube_magic.ir.nodes import TRUE, Constant, Region
from cube_magic.ir.types import BOOL, I32, U32, U64, Space
from cube_magic.ir.verifier import verify
from cube_magic.lowering.plane_masks import mask_planes
from cube_magic.simulator import simulate
from tests.conformance.programs import UNITS, Program
from tests.support import load

RETURNED = ArrayParam("returned", U32, 1)


def assert_masks_when_run(region, returned):
    """Takes each mask operand off again, and checks it against the lanes that are really there.

    The mask of a ballot that the pass added may also name lanes that have returned, as the hardware allows.
    """
    old, region.ops = region.ops, []
    for op in old:
        out = Builder(region, op.span)
        for inner in op.regions:
            assert_masks_when_run(inner, returned)
        if op.kind.among is ops.Among.PLANE or op.kind is ops.RETURN:
            present = out.value(ops.CAST, out.value(ops.PLANE_BALLOT, TRUE, type=U64), type=U32)
        if op.kind is ops.RETURN:
            out.value(ops.ATOMIC_OR, *returned, present, type=U32, attr=4)
        elif op.kind.among is ops.Among.PLANE:
            mask = op.operands.pop()
            if op.kind is ops.PLANE_MASK:
                gone = out.value(ops.ATOMIC_LOAD, *returned, type=U32, attr=4)
                mask = out.value(ops.AND, mask, out.value(ops.NOT, gone))
                op.kind, op.operands = ops.CAST, [out.value(ops.PLANE_BALLOT, *op.operands, type=U64)]
            agree = out.value(ops.EQ, mask, present)
            out.emit(ops.CHECK, [agree], [BOOL], Check(Fault.ASSERTION, message="wrong mask"))
        region.ops.append(op)


@pytest.mark.parametrize("seed", range(20))
def test_masks_hold_the_lanes_that_run_together(seed):
    program, out, n = Program(seed), np.zeros(UNITS, np.uint64), 2 + seed % 2
    kernel = load(program.source).kernel.compile(cube_dim=UNITS)._variant.kernel.copy()
    mask_planes(kernel)
    verify(kernel)

    start = Builder(Region(), kernel.span)
    plane = start.value(ops.SHR, start.value(ops.UNIT_POS, type=I32, attr=0), Constant(I32, 5))
    assert_masks_when_run(
        kernel.body, [start.value(ops.ARRAY, type=Space.GLOBAL, attr=RETURNED), plane, TRUE]
    )
    kernel.body.ops[:0] = start.region.ops
    kernel.params += (RETURNED,)
    verify(kernel)

    simulate(kernel, (1, 1, 1), {"out": out, "n": n, "returned": np.zeros(3, np.uint32)})
    assert out.tolist() == program.expected(n), program.source

"""How each op is printed."""

from cube_magic.backends.cuda.rules import (
    arithmetic,
    collectives,
    control,
    hopper,
    inputs,
    matrices,
    memory,
    reports,
    wgmma,
)

RULES = {
    kind: rule
    for table in (arithmetic, control, inputs, matrices, memory, reports, collectives, hopper, wgmma)
    for kind, rule in table.RULES.items()
}

CALLED_BUILTINS = arithmetic.CALLED_BUILTINS

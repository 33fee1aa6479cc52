"""How much a kernel may ask of the compiler. docs/language.md states these."""

MAX_OPS = 50_000
MAX_STEPS = 200_000
"""Expressions and statements that are evaluated, counting each unrolled pass and inlined call."""
STEPS_FOR_A_CALL = 16
STEPS_FOR_A_LOOP = 16
STEPS_FOR_PYTHON = 4
"""For a call that Python makes, and for an op on constants."""
ITEMS_IN_A_STEP = 8
"""Looking through this many items of a sequence, or variables at a join, is one step."""
MAX_UNROLL = 16_384
MAX_CALL_DEPTH = 100
MAX_NESTING = 100
MAX_LOCAL_BYTES = 64 * 1024
MAX_TABLE_BYTES = 64 * 1024
MAX_SHARED_BUFFERS = 512
MAX_BUFFER_BYTES = 1 << 30
MAX_LITERAL_BITS = 1 << 16

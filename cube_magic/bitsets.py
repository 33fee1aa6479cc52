"""Sets of small numbers, as the bits of an `int`."""


def members(buffers: int) -> list[int]:
    """The numbers in a set, rising."""
    found = []
    while buffers:
        lowest = buffers & -buffers
        found.append(lowest.bit_length() - 1)
        buffers ^= lowest
    return found

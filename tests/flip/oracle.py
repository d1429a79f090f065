from opsmith.ops.oracle import Expected, Reference, plain_values

values = plain_values


def propose(keys, sizes, fixed, chance):
    """Any extents make a valid call."""


def reference(keys, inputs, sizes):
    return Reference((Expected(inputs[0][:, ::-1].copy(), bitwise=True),))

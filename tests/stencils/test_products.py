"""Products over short axes. Whole numbers make every sum exact."""

import numpy as np
import pytest
from numpy_oracle import field
from on_schedules import check_plan

import hotloop

C, F = field(9, 2, dtype=np.int8) % 3 - 1, np.floor(field(9, 7, 12, dtype=np.float32) * 50)


def test_products():
    def moments(c, f):
        u = np.dot(c.T, f.transpose(1, 0, 2))
        return (
            (u, c.dot(u.transpose(1, 0, 2)), np.dot(2, f[0]), np.dot(f[0], f[1, 0]), np.dot(c[0], c[1])),
            (
                np.sum(f * -0.0, axis=0),
                np.indices(c.shape),
                f.T @ c,
                c.T @ f[:, 0],
                c[:, 0] @ f[:, 0],
                (c > 0).T @ (c < 0),
            ),
            (np.tensordot(c, f, (0, 0)), np.tensordot(c, u, 1), np.tensordot(c, c)),
            (np.einsum("qd,qxy->dxy", c, f), np.einsum("q...,qd", f, c), np.einsum("dxy,dxy->xy", u, u)),
        )

    check_plan(moments, C, F)


def test_an_axis_of_one_is_not_broadcast():
    with pytest.raises(ValueError, match="lengths 1 and 9"):
        hotloop.stencil(lambda c: c[:, :1] @ c)(C)

import numba
import numpy as np
import pytest

from eigencut.numerics.simd import (
    add_pair_products,
    broadcast_scalar,
    compute_less_mask,
    convert_to_floats,
    count_set_bits,
    count_trailing_zeros,
    load_vector,
    prefetch_element,
    select_where_less,
    shift_lanes,
    store_vector,
)


@numba.njit
def apply_intrinsics(values, out):
    prefetch_element(values, 8)
    a, b = load_vector(values, 1, 8), load_vector(values, 9, 8)
    store_vector(out, 0, a * b + a - broadcast_scalar(2, a))
    store_vector(out, 8, select_where_less(a, b, load_vector(values, 0, a), b))
    store_vector(out, 16, shift_lanes(a, b))
    return compute_less_mask(a, b), count_trailing_zeros(compute_less_mask(a, b))


@pytest.mark.parametrize("dtype", [np.float32, float])
def test_intrinsics_match_numpy_at_unaligned_offsets(dtype, rng):
    values, out = rng.normal(size=17).astype(dtype), np.zeros(25, dtype)
    mask, first_index = apply_intrinsics(values, out)
    a, b = values[1:9], values[9:]
    np.testing.assert_allclose(
        out, np.r_[a * b + a - 2, np.where(a < b, values[:8], b), values[2:10], 0], rtol=1e-6
    )
    assert mask == (a < b) @ 2 ** np.arange(8)
    assert first_index == (a < b).argmax()


@numba.njit
def multiply_pairs(totals, left, right, out):
    sums = add_pair_products(
        load_vector(totals, 0, 16), load_vector(left, 0, 16), load_vector(right, 0, 16)
    )
    store_vector(out, 0, convert_to_floats(sums))
    return count_set_bits(-2)


def test_pair_products_match_numpy(rng):
    left, right = rng.integers(-30_000, 30_000, (2, 16, 2), np.int16)
    totals, out = rng.integers(-(10**8), 10**8, 16, np.int32), np.empty(16, np.float32)
    assert multiply_pairs(totals, left.view(np.int32), right.view(np.int32), out) == 63
    expected = totals + (left.astype(np.int64) * right).sum(axis=1)
    np.testing.assert_array_equal(out, expected.astype(np.float32))

import pickle
import sys

import numpy as np
import pytest
from devices import DEVICES, torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import make_blobs

import eigencut
from eigencut.config.options import Options
from eigencut.config.resolved import InputDefaults, resolve_config
from eigencut.graph.backend import NumbaBackend, TorchBackend
from eigencut.graph.feature_transform import FeatureTransform
from eigencut.graph.neighbors import device_index
from eigencut.graph.neighbors.ivf import IVFIndex
from eigencut.numerics import torch_primitives
from eigencut.numerics.device import DeviceMatrix, resolve_device
from eigencut.numerics.sampling import compute_row_hashes
from eigencut.partition.metrics import compute_ari

POINTS, TRUTH = make_blobs(450, 80, centers=3, random_state=0)
POINTS = POINTS.astype(np.float32)


@pytest.fixture(params=DEVICES)
def device(request):
    return request.param


def create_config(rows, **options):
    return resolve_config(Options.from_keywords(**options), rows, InputDefaults())


def move_to_device(rows, device):
    """Return a tensor on `device`; on the CPU, wrapped as an accelerator's tensor would be."""
    tensor = torch.tensor(rows, device=device)
    return DeviceMatrix(tensor, device) if tensor.is_cpu else tensor


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation"])
@pytest.mark.parametrize(
    ("dtype", "offset"), [("f2", 100), ("f4", 1e4), ("f8", 1e9), ("u1", 100), ("i8", 1e9)]
)
def test_projection_matches_numba(dtype, offset, metric, exact, device):
    rows = (np.tile(POINTS[:100], (2, 1)).astype(float) + offset).astype(dtype)
    transform = FeatureTransform.fit(rows, create_config(rows, metric=metric, exact=exact))
    points = np.asarray(TorchBackend(device).transform_rows(transform, rows))
    expected = NumbaBackend().transform_rows(transform, rows)
    assert points.dtype == expected.dtype
    assert_allclose(points, expected, 1e-12, 1e-5 * np.ptp(expected, axis=0).max())


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i4", "?"])
def test_row_hashes_match_numba(dtype, device):
    rows = np.vstack([POINTS[:50], POINTS[:5], -0.0 * POINTS[:2]]).astype(dtype)
    matrix = DeviceMatrix(torch.tensor(rows, device=device), device)
    assert_array_equal(compute_row_hashes(matrix, 3), compute_row_hashes(rows, 3))


@pytest.mark.parametrize("dtype", ["f2", "f4"])
@pytest.mark.parametrize("column_count", [2, 20])
@pytest.mark.parametrize("affinity", torch_primitives.KERNEL_NAMES)
def test_kernel_and_its_product_match_numba(affinity, column_count, dtype, device, rng):
    offset = 1e3 if affinity in ("rbf", "laplacian") else 0
    rows = (np.tile(POINTS[:30, :column_count], (2, 1)) / 9 + offset).astype(dtype)
    config, block = create_config(rows, affinity=affinity), rng.normal(size=(60, 8))
    graph = TorchBackend(device).build_dense_graph(rows, config)
    assert_allclose(graph, NumbaBackend().build_dense_graph(rows, config), 1e-10, 1e-12)
    assert_array_equal(graph, graph.T)
    products = TorchBackend(device).prepare_product(graph)(block)
    assert_allclose(products, NumbaBackend().prepare_product(graph)(block), 1e-10, 1e-10)


def test_infinite_kernel_raises(device):
    with pytest.raises(ValueError, match="kernel is not finite"):
        eigencut.cluster(POINTS, 3, affinity="poly", degree=500, device=device)


@pytest.mark.slow
@pytest.mark.parametrize("max_exhaustive_pairs", [0, 2**33])
def test_recall_is_at_least_that_of_numba(max_exhaustive_pairs, device, rng, monkeypatch):
    monkeypatch.setattr(device_index, "MAX_EXHAUSTIVE_PAIRS", max_exhaustive_pairs)
    monkeypatch.setattr(torch_primitives, "QUERY_BLOCK_SIZE", 32)
    rows = rng.normal(size=(2000, 16)).astype(np.float32)
    index, order = TorchBackend(device).build_index(rows, create_config(rows, exact=False))
    assert_array_equal(index.points, rows[order])
    layout = index.points, index.centers, index.cell_indptr
    expected, approximate, actual = (
        item.find_neighbors(index.points, 10).indices
        for item in (IVFIndex(*layout, True), IVFIndex(*layout, False), index)
    )
    numba_recall, recall = (
        (indices[:, :, None] == expected[:, None]).any(axis=2).mean()
        for indices in (approximate, actual)
    )
    assert numba_recall < recall
    assert recall > (0.999 if max_exhaustive_pairs else 0.9)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"exact": False, "metric": "cosine"},
        {"exact": False, "n_representatives": 150},
        {"exact": False, "metric": "manhattan", "n_representatives": 150},
        {"metric": "seuclidean"},
        {"metric": "canberra"},
        {"scale": True},
        {"sample_weight": np.arange(450) % 4},
        {"n_neighbors": 8, "affinity": "nearest_neighbors"},
        {"sigma": 30},
        {"epsilon": 20},
    ],
    ids=lambda options: "-".join(options),
)
def test_host_array_and_tensor_give_the_true_labels(options, device):
    result = eigencut.cluster(POINTS, 3, device=device, **options)
    from_tensor = eigencut.cluster(tensor := move_to_device(POINTS, device), 3, **options)
    assert compute_ari(TRUTH, result.labels) == 1
    assert_array_equal(from_tensor.labels, result.labels, strict=True)
    assert_array_equal(from_tensor.predict(tensor[:40]), result.labels[:40])
    assert from_tensor.plan.device.startswith(device)
    assert type(from_tensor.eigenvectors) is np.ndarray


@pytest.mark.parametrize("rows", [POINTS[:, :3], sparse.csr_array(POINTS)], ids=["3d", "sparse"])
def test_input_without_device_steps_matches_the_cpu(rows, device):
    labels = eigencut.cluster(rows, 3, device=device).labels
    assert compute_ari(labels, eigencut.cluster(rows, 3).labels) == 1


@pytest.mark.parametrize("n_representatives", [None, 150])
def test_input_tensor_stays_on_the_device(n_representatives, device, monkeypatch):
    shapes, copy_to_host = [], torch_primitives.copy_to_host
    for module in ("nodes", "representatives"):
        monkeypatch.setattr(f"eigencut.graph.{module}.FIT_SAMPLE_SIZE", 100)
    monkeypatch.setattr(
        torch_primitives, "copy_to_host", lambda x: shapes.append(x.shape) or copy_to_host(x)
    )
    tensor = move_to_device(POINTS, device)
    model = eigencut.SpectralClustering(3, exact=False, n_representatives=n_representatives)
    assert compute_ari(TRUTH, model.fit_predict(tensor)) == 1
    assert [shape[0] for shape in shapes if shape[1:] == (80,)] == [100]
    assert_array_equal(getattr(tensor, "tensor", tensor).cpu(), POINTS)


def test_explicit_cpu_overrides_the_device_of_a_tensor(device):
    assert eigencut.cluster(move_to_device(POINTS, device), 3, device="cpu").plan.device == "cpu"


def test_nan_in_a_tensor_is_located(device):
    (rows := POINTS.copy())[7, 2] = np.nan
    with pytest.raises(ValueError, match="NaN at row 7, column 2"):
        eigencut.cluster(move_to_device(rows, device), 3)


def test_device_without_float64_leaves_float64_steps_on_the_host(monkeypatch):
    monkeypatch.setattr(torch_primitives, "get_widest_dtype", lambda _: torch.float32)
    for exact, index_type in (False, device_index.DeviceIndex), (True, IVFIndex):
        result = eigencut.cluster(move_to_device(POINTS, "cpu:0"), 3, exact=exact)
        assert type(eigencut.clustering.get_fit(result).nodes.index) is index_type
        assert compute_ari(TRUTH, result.labels) == 1


def test_saved_model_needs_no_pytorch(device, tmp_path, monkeypatch):
    result = eigencut.cluster(POINTS, 3, device=torch.device(device), exact=False)
    assert result.recut(2).plan.device == pickle.loads(pickle.dumps(result)).plan.device == device
    result.save(tmp_path / "model")
    resolve_device.cache_clear()
    monkeypatch.setitem(sys.modules, "torch", None)
    model = eigencut.load(tmp_path / "model")
    assert (model.plan.device, model.plan.given["device"]) == ("cpu", device)
    assert_array_equal(model.predict(POINTS), result.labels)
    assert model.split(0, 2).n_clusters == 4


def test_missing_device_raises_even_if_no_step_would_use_it():
    with pytest.raises(ValueError, match=r"device='cuda:99' is not available.*device='cpu'"):
        eigencut.cluster(POINTS[:, :2], 3, device="cuda:99")


def test_out_of_memory_names_the_options_to_change(device, monkeypatch):
    def raise_out_of_memory(*_):
        raise torch.OutOfMemoryError("CUDA out of memory.")

    monkeypatch.setattr(torch_primitives, "select_largest", raise_out_of_memory)
    with pytest.raises(MemoryError, match=r"out of memory.*n_representatives.*device='cpu'"):
        eigencut.cluster(POINTS, 3, device=device)

import pytest

from jobrunner.stages.scan import inventory


@pytest.mark.parametrize(
    ("imports", "decorator", "language"),
    [
        ("import triton", "triton.jit", "Triton"),
        ("import triton as tr", "tr.jit(debug=True)", "Triton"),
        ("from triton import jit", "jit", "Triton"),
        ("from .compat import triton", "triton.jit", "Triton"),
        ("from triton.experimental import gluon", "gluon.jit", "Triton"),
        ("import helion", "helion.kernel(static_shapes=True)", "Helion"),
        ("import tilelang", "tilelang.jit", "TileLang"),
        ("import tilelang.language as T", "T.prim_func", "TileLang"),
        ("import cutlass.cute as cute", "cute.kernel", "CuTe"),
        ("import cuda.tile as ct", "ct.kernel", "cuTile"),
        ("from numba import jit", "jit(nopython=True)", None),
        ("from jax import jit", "jit", None),
    ],
)
def test_a_kernel_is_known_by_where_its_decorator_comes_from(tmp_path, imports, decorator, language):
    (tmp_path / "ops.py").write_text(f"{imports}\n@{decorator}\ndef add(x): pass\n")
    found = inventory.read({"kit": tmp_path})
    languages = dict.fromkeys(found.triton_kernels, "Triton") | found.other_kernels
    assert languages == ({"kit.ops.add": language} if language else {})

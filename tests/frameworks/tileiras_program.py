"""usage: tileiras_program.py FACTOR. Prints a digest of the cubin that cuTile makes."""

import hashlib
import io
import sys

import cuda.tile as ct
from cuda.tile import compilation

FACTOR = float(sys.argv[1])


@ct.kernel
def scale(x):
    tile = ct.load(x, index=(ct.bid(0),), shape=(32,))
    ct.store(x, index=(ct.bid(0),), tile=tile * FACTOR)


array = compilation.ArrayConstraint(
    ct.float32,
    1,
    index_dtype=ct.int32,
    stride_lower_bound_incl=0,
    alias_groups=(),
    may_alias_internally=False,
)
convention = compilation.CallingConvention.cutile_python_v1()
cubin = io.BytesIO()
signatures = [compilation.KernelSignature([array], convention)]
compilation.export_kernel(scale, signatures, cubin, gpu_code="sm_100", output_format="cubin")
print(hashlib.sha256(cubin.getvalue()).hexdigest())

"""45 CuPy array operations, which need about 60 kernels. It knows nothing of cubind.

With the argument "other", it does other operations. It prints one JSON object: the seconds that
the operations took, and a digest of their results. Importing CuPy and making a context are left
out of the time.
"""

import hashlib
import json
import sys
import time

import cupy
import numpy
from cupyx.scipy import ndimage, special

DTYPES = ("float32", "float64", "int32")
OPERATIONS = (
    lambda a, b: a + b,
    lambda a, b: a * b,
    lambda a, b: cupy.maximum(a, b),
    lambda a, b: cupy.sqrt(a),
    lambda a, b: cupy.sin(a),
    lambda a, b: cupy.where(a > b, a, b),
    lambda a, b: cupy.clip(a, 10, 50),
    lambda a, b: a.sum(axis=0),
    lambda a, b: a.max(axis=1),
    lambda a, b: a.argmin(axis=1),
    lambda a, b: a.var(axis=0),
    lambda a, b: cupy.cumsum(a, axis=1),
    lambda a, b: ndimage.uniform_filter(a, size=3),
    lambda a, b: ndimage.maximum_filter(a, size=3),
    lambda a, b: ndimage.median_filter(a, size=3),
)
OTHER_OPERATIONS = (
    lambda a, b: a - b,
    lambda a, b: a / b,
    lambda a, b: cupy.log1p(a),
    lambda a, b: cupy.hypot(a, b),
    lambda a, b: special.erf(a),
    lambda a, b: a.min(axis=1),
    lambda a, b: a.prod(axis=0),
    lambda a, b: a.argmax(axis=1),
    lambda a, b: (a > b).any(axis=1),
    lambda a, b: cupy.cumprod(a, axis=0),
    lambda a, b: cupy.roll(a, 3, axis=1),
    lambda a, b: ndimage.gaussian_filter(a, 1.5),
    lambda a, b: ndimage.sobel(a),
    lambda a, b: ndimage.grey_erosion(a, size=(2, 4)),
    lambda a, b: ndimage.rank_filter(a, 2, size=3),
)


def main():
    operations = OTHER_OPERATIONS if sys.argv[1:] == ["other"] else OPERATIONS
    random = numpy.random.default_rng(1)
    pairs = [
        [cupy.asarray(random.uniform(1, 100, (256, 256)).astype(dtype)) for _ in range(2)]
        for dtype in DTYPES
    ]
    cupy.cuda.Device().synchronize()

    started, cpu_started = time.perf_counter(), time.process_time()
    results = [operation(a, b) for a, b in pairs for operation in operations]
    cupy.cuda.Device().synchronize()
    seconds, cpu = time.perf_counter() - started, time.process_time() - cpu_started

    digest = hashlib.sha256(b"".join(result.get().tobytes() for result in results))
    print(json.dumps({"seconds": seconds, "cpu_seconds": cpu, "digest": digest.hexdigest()}))


if __name__ == "__main__":
    main()

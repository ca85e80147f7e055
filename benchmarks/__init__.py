"""Measurements behind docs/benchmarks.md. Run each as `python -m benchmarks.NAME`."""

import numpy  # noqa: F401  (Loads the BLAS library that is limited below.)
from threadpoolctl import threadpool_limits

threadpool_limits(1, "blas")

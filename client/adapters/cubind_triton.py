"""What TRITON_CACHE_MANAGER=cubind_triton:Manager names, in settings copied from `cubinctl env`.

The drop-in removes that variable and attaches by itself, so only a Python without it comes here.
"""

import importlib

Manager = importlib.import_module("triton.runtime.cache").FileCacheManager

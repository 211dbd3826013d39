"""One exception for each cubind_status."""

from __future__ import annotations


class Error(Exception):
    """The base of all that the library reports. `log` is the compiler's, where there is one."""

    log: str = ""


class InvalidError(Error, ValueError):
    """A wrong argument, text that the compiler would misread, or damaged code."""


class CompileError(Error):
    """The compiler, the linker or the driver's JIT said no."""


class OutOfMemoryError(Error, MemoryError):
    """On the host or on the device."""


class ToolkitError(Error):
    """NVRTC, nvJitLink or nvFatbin is missing or broken."""


class NoGpuError(Error):
    """There is no driver, or no device."""


class ArchError(Error):
    """The compiler cannot make code for this GPU, or the code is not for it."""


class LimitError(Error):
    """Over a limit on size, or on the compiler's time or memory."""


class CrashError(Error):
    """The compiler died on this input."""


class FileError(Error, OSError):
    """A file could not be read."""


class NotFoundError(Error, LookupError):
    """No kernel or global has that name, or several do."""


class DriverError(Error):
    """The CUDA driver refused."""


class ArgumentError(Error, TypeError):
    """A launch had the wrong number, size or kind of arguments."""


class NotCachedError(Error, LookupError):
    """A request that may not be compiled is not in the cache."""


class TimedOutError(Error, TimeoutError):
    """The request's timeout has passed. The compile goes on, for a later call."""


BY_STATUS: dict[int, type[Error]] = {
    1: InvalidError,
    2: CompileError,
    3: OutOfMemoryError,
    4: ToolkitError,
    5: NoGpuError,
    6: ArchError,
    7: LimitError,
    8: CrashError,
    9: FileError,
    10: NotFoundError,
    11: DriverError,
    12: ArgumentError,
    13: NotCachedError,
    14: TimedOutError,
}

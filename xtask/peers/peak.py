"""A peer's own peak memory."""

from pathlib import Path


def peak_mb() -> float:
    """`ru_maxrss` would start at the peak of the process that started this one."""
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6

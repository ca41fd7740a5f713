"""Steps for the lockstep profiler."""

from ._library import library


def step() -> None:
    """Ends a step and begins the next."""
    if library:
        library.lockstep_package_step()

"""Speed and memory beside the peers. Each AREA.py here defines `cases()`; docs/speed.md gives the method."""

from experiments.benchmarks.harness import SIZES, Case, Job, Sampled, SelfTimed, command

__all__ = ["SIZES", "Case", "Job", "Sampled", "SelfTimed", "command"]

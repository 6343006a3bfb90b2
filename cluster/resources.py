"""Where a job runs. These settings are not part of a run's identity, so a run may resume with others."""

from dataclasses import dataclass

from ..core.settings import Device, Settings, setting


@dataclass(frozen=True, kw_only=True)
class Resources(Settings):
    address: str | None = setting(None, "Ray cluster to join (default: RAY_ADDRESS, or else start a local Ray)")
    workers: int = setting(1, "Ray Train workers that share each training step", ge=1)
    threads: int | None = setting(None, "CPU cores a worker (default: a node's for one run, 1 for each trial)", ge=1)
    device: Device = setting("auto", "what computes; auto is an NVIDIA GPU if one works")
    ray: bool = setting(True, "--no-ray runs everything in this process, one trial after another")
    dashboard: bool = setting(True, "--no-dashboard starts a local Ray without its dashboard, and so sooner")
    trials_per_gpu: int = setting(4, "trials of a sweep or search that share one GPU", ge=1)

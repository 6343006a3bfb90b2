"""Ray Train's trainer, set up for our loops. Its controller process imports this file, which must not import torch."""

from pathlib import Path
from typing import Any

from ray.train.backend import Backend, BackendConfig
from ray.train.v2._internal.callbacks.datasets import DatasetsCallback
from ray.train.v2._internal.callbacks.placement_group_callback import PlacementGroupCleanerCallback
from ray.train.v2._internal.execution.scaling_policy import FixedScalingPolicy
from ray.train.v2.api.callback import UserCallback
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from ..core.files import write_json


class Trainer(DataParallelTrainer):
    """TorchTrainer would open its rendezvous port on every interface, even for one worker."""

    def _create_default_callbacks(self) -> list[Any]:
        """Cohorts are mapped files, so the process that would serve Ray's datasets is left out."""
        return [own for own in super()._create_default_callbacks() if not isinstance(own, DatasetsCallback)]


class LocalTrainer(Trainer):
    """For a Ray that ends with the command. It needs no process to ask for nodes, nor one to free them after a crash.

    Each of those takes two seconds to start, and the workers wait for it.
    """

    def _create_default_callbacks(self) -> list[Any]:
        callbacks = super()._create_default_callbacks()
        return [own for own in callbacks if not isinstance(own, PlacementGroupCleanerCallback)]

    def _initialize_and_run_controller(self, **arguments: Any) -> Any:
        arguments["scaling_policy"] = _WithoutAutoscaler(arguments["scaling_policy"].scaling_config)
        return super()._initialize_and_run_controller(**arguments)


class _WithoutAutoscaler(FixedScalingPolicy):
    def after_controller_start(self, train_run_context: Any) -> None:
        """There is no autoscaler to register with."""

    def _maybe_send_resource_request(self) -> None:
        """Nor one to remind."""


class SharedGpus(BackendConfig):
    """As under TorchTrainer, a node's workers see each other's GPUs, which NCCL needs."""

    @property
    def backend_cls(self) -> type[Backend]:
        return _SharedGpusBackend


class _SharedGpusBackend(Backend):
    share_cuda_visible_devices = True


class Relay(UserCallback):
    """Reports arrive in Ray Train's controller process. This leaves the latest where the driver can see it."""

    def __init__(self, status: Path) -> None:
        self.status = status

    def after_report(self, run_context: Any, metrics: list[dict[str, Any]], checkpoint: Any) -> None:
        write_json(self.status, metrics[0])

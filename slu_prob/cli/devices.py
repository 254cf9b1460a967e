"""Device and multi-host options, which apply before JAX initializes and so import it lazily."""

import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, NamedTuple

import typer

from slu_prob.data import DataError

AUTO = "auto"
_EXIT_TIMEOUT_SECONDS = 15

Device = Annotated[
    str | None,
    typer.Option(
        metavar="cpu|gpu",
        help="The device; gpu:0,2 selects GPUs by index. Default: every GPU visible to JAX.",
    ),
]
Coordinator = Annotated[
    str | None,
    typer.Option(
        metavar="ADDRESS:PORT",
        help=f"Host 0's address, to train on several hosts. {AUTO} detects Slurm or Open MPI.",
    ),
]
HostCount = Annotated[
    int | None, typer.Option(min=1, help="The number of hosts that connect to --coordinator.")
]
HostIndex = Annotated[
    int | None, typer.Option(min=0, help="This host's index. Only host 0 writes files.")
]


class Cluster(NamedTuple):
    coordinator: str
    n_hosts: int | None
    host_index: int | None

    def initialize_distributed(self) -> None:
        import jax

        # The preemption service would intercept SIGTERM, and nothing here polls it.
        jax.config.update("jax_enable_preemption_service", False)
        if self.coordinator == AUTO:
            try:
                jax.distributed.initialize()
            except ValueError as error:
                raise DataError(
                    f"--coordinator {AUTO}: JAX detected no cluster;"
                    " pass --coordinator ADDRESS:PORT, --hosts and --host"
                ) from error
            return
        # The coordinator has no authentication, and by default listens on every interface.
        bind_address = os.environ.get("JAX_COORDINATOR_BIND_ADDRESS", self.coordinator)
        jax.distributed.initialize(
            *self, cluster_detection_method="deactivate", coordinator_bind_address=bind_address
        )


def parse_cluster_options(
    coordinator: str | None, n_hosts: int | None, host_index: int | None
) -> Cluster | None:
    if coordinator in (None, AUTO):
        if (n_hosts, host_index) != (None, None):
            raise DataError("--hosts and --host need --coordinator ADDRESS:PORT")
        return Cluster(AUTO, None, None) if coordinator else None
    address = re.fullmatch(r"\S+:([0-9]{1,5})", str(coordinator))
    if not (address and 0 < int(address[1]) < 2**16):
        raise DataError(f"--coordinator must be ADDRESS:PORT or {AUTO}, not {coordinator!r}")
    if n_hosts is None or host_index is None or host_index >= n_hosts:
        raise DataError(
            "--coordinator needs --hosts N and a --host from 0 to N - 1,"
            f" not --hosts {n_hosts} and --host {host_index}"
        )
    return Cluster(address[0], n_hosts, host_index)


@contextmanager
def ensure_exit_on_failure(cluster: Cluster | None) -> Iterator[None]:
    """Force the process to exit after a timeout if the block raises and ``cluster`` is set.

    At exit JAX waits five minutes for the other hosts, which may be waiting for this one.
    """
    try:
        yield
    except BaseException:
        if cluster:
            timer = threading.Timer(_EXIT_TIMEOUT_SECONDS, os._exit, [1])
            timer.daemon = True
            timer.start()
        raise


def configure_device(device: str | None, cluster: Cluster | None = None) -> None:
    """Configure JAX's devices, and join ``cluster`` if it is set, for the rest of the process."""
    # JAX would preallocate 75% of each GPU's memory, and the models need a few megabytes.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if device == "cpu":
        import jax

        os.environ["JAX_PLATFORMS"] = device  # for worker processes
        jax.config.update("jax_platforms", device)
    elif device is not None:
        _set_visible_gpus(device)
    if cluster:
        cluster.initialize_distributed()
    if device not in (None, "cpu"):
        _require_gpu(device)


def _set_visible_gpus(device: str) -> None:
    """Set ``CUDA_VISIBLE_DEVICES`` from the GPU indices in ``device``.

    The indices refer to the GPUs that are already visible, such as a scheduler's allocation.
    """
    if not (device_match := re.fullmatch(r"gpu(?::([0-9]{1,3}(?:,[0-9]{1,3})*))?", device)):
        raise DataError(f"--device must be cpu, gpu or a list such as gpu:0,2, not {device!r}")
    if not device_match[1]:
        return
    gpus = device_match[1].split(",")
    if (visible_devices := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        visible_gpus = visible_devices.replace(",", " ").split()
        if max(map(int, gpus)) >= len(visible_gpus):
            raise DataError(
                f"--device {device} has an index beyond CUDA_VISIBLE_DEVICES={visible_devices}"
            )
        gpus = [visible_gpus[int(index)] for index in gpus]
    os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(gpus)


def _require_gpu(device: str | None) -> None:
    import jax

    try:
        jax.devices("gpu")
    except RuntimeError as error:
        platforms = os.environ.get("JAX_PLATFORMS")
        raise DataError(
            f"--device {device}: JAX finds no such GPU"
            + (f" with JAX_PLATFORMS={platforms}" if platforms else "")
            + ". It needs an NVIDIA driver and a cuda extra: pip install 'slu-prob[cuda13]',"
            " or 'slu-prob[cuda12]' for an older driver"
        ) from error

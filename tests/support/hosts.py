"""Helpers that run a function in subprocesses with several CPU devices, or as a cluster."""

import os
import pickle
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

TESTS_DIRECTORY = Path(__file__).parents[1]

PROGRAM = """
import faulthandler, functools, pickle, runpy, sys
import jax
from jaxlib import _jax

# Gloo would listen on the address that the hostname resolves to, and JAX has no setting for it.
_jax.make_gloo_tcp_collectives = functools.partial(
    _jax.make_gloo_tcp_collectives, hostname="127.0.0.1"
)
path, name, arguments, n_devices, n_hosts, host, address, output, timeout = pickle.load(
    sys.stdin.buffer
)
faulthandler.dump_traceback_later(timeout, exit=True)  # a deadlock prints its traceback
jax.config.update("jax_num_cpu_devices", n_devices)
jax.config.update("jax_enable_preemption_service", False)  # it would intercept SIGTERM
if n_hosts > 1:
    jax.distributed.initialize(
        address, n_hosts, host, cluster_detection_method="deactivate",
        coordinator_bind_address=address,
    )
result = runpy.run_path(path)[name](*arguments)
with open(output, "wb") as file:
    pickle.dump(result, file)
"""


def find_free_address():
    with socket.socket() as sock:
        sock.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{sock.getsockname()[1]}"


def run_on_hosts(function, *arguments, n_hosts=1, n_devices=1, timeout=300):
    """Return ``function(*arguments)`` from each of ``n_hosts`` hosts with ``n_devices`` CPUs.

    ``function`` must be defined at module level. Each host runs its module, so avoid slow imports.
    """
    entry_point = function.__code__.co_filename, function.__name__
    paths = [str(TESTS_DIRECTORY), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "PYTHONPATH": os.pathsep.join(paths)}
    address, processes = find_free_address(), []
    with tempfile.TemporaryDirectory() as directory:
        outputs = [Path(directory) / str(host) for host in range(n_hosts)]
        try:
            for host, output in enumerate(outputs):
                command = [sys.executable, "-c", PROGRAM]
                processes.append(subprocess.Popen(command, stdin=subprocess.PIPE, env=environment))
                with processes[-1].stdin as stdin:
                    job = (
                        *entry_point,
                        arguments,
                        n_devices,
                        n_hosts,
                        host,
                        address,
                        output,
                        timeout,
                    )
                    pickle.dump(job, stdin)
            for process in processes:
                assert process.wait() == 0
        finally:
            for process in processes:
                process.kill()
                process.wait()
        return [pickle.loads(output.read_bytes()) for output in outputs]

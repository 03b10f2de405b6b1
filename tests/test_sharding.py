"""Many devices. JAX fixes their number when it starts, so the checks run in other processes."""

import os
import pathlib
import socket
import subprocess
import sys

import pytest

from inspector.analysis.partitioning import compilation

SCRIPTS = pathlib.Path(__file__).with_name("sharded")


def environment(devices):
    # gRPC would send even a loopback connection to a proxy.
    kept = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    return kept | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["runs", "collectives"])
def test_eight_devices(name):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    done = subprocess.run(
        [*command, SCRIPTS / f"{name}_on_eight.py"],
        env=environment(8),
        capture_output=True,
        text=True,
        timeout=600,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.slow
def test_two_processes(tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    logs = [tmp_path / f"{rank}.log" for rank in range(2)]
    processes = []
    try:
        for rank, log in enumerate(logs):
            with log.open("w") as output:
                command = [sys.executable, SCRIPTS / "one_of_two.py", str(port), str(rank)]
                processes.append(
                    subprocess.Popen(command, env=environment(2), stdout=output, stderr=output)
                )
        codes = [process.wait(timeout=300) for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert codes == [0, 0], "\n".join(log.read_text() for log in logs)


def test_asynchronous_collectives_count_once():
    """As XLA writes them for a GPU, which no other test has."""
    scope = 'metadata={op_name="jit(part)/inspector_statement_%d/op"}'
    hlo = f"""
      %x = bf16[2,8]{{1,0}} parameter(0), {scope % 1}
      %start = (bf16[2,8]{{1,0}}, bf16[16,8]{{1,0}}) all-gather-start(%x), {scope % 2}
      %done = bf16[16,8]{{1,0}} all-gather-done(%start)
      ROOT %both = (f8e4m3fn[4]{{0}}, pred[]) all-reduce(%x, %done), to_apply=%add, {scope % 3}
    """
    assert list(compilation.collectives(hlo)) == [(2, "all-gather", 256), (3, "all-reduce", 5)]

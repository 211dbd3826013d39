"""usage: ray_program.py ADDRESS PTXAS [NAME=VALUE...]

Compiles in a task and in an actor of Ray's, and prints the digests. ADDRESS is "local" for a
cluster of its own. The variables go into the job's runtime environment.
"""

import hashlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import ray

address, ptxas, *variables = sys.argv[1:]


def compile_both(name):
    from support import direct

    built = direct.compile_source(f"__global__ void {name}() {{}}", "k.cu", arch="compute_90")
    with tempfile.TemporaryDirectory() as work:
        Path(work, "k.ptx").write_bytes(built.ptx)
        subprocess.run([ptxas, "-arch=sm_90", "k.ptx", "-o", "k.cubin"], cwd=work, check=True)
        cubin = Path(work, "k.cubin").read_bytes()
    assert os.getpid() != driver
    return hashlib.sha256(built.ptx + cubin).hexdigest()


@ray.remote
class Replica:
    def start(self):
        return compile_both("in_actor")


driver = os.getpid()
own = {"num_cpus": 1, "include_dashboard": False, "object_store_memory": 100 << 20}
ray.init(
    address,
    runtime_env={"env_vars": dict(each.split("=", 1) for each in variables)},
    _node_ip_address="127.0.0.1",
    **(own if address == "local" else {}),
)
replica = Replica.remote()
print(ray.get(replica.start.remote()))
ray.kill(replica)
print(ray.get(ray.remote(compile_both).remote("in_task")))
ray.shutdown()

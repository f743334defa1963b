"""How the benchmarks set up a network, and start a job on it."""

import os
import shlex
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

BENCH = Path(__file__).resolve().parent
ROOT = BENCH.parents[1]
LAB = ROOT / "integration/lab"
PREFIX = ROOT / "target/mpi"
COMMAND = PREFIX / "bin/rankwise"


@contextmanager
def network(name: str, hosts: int) -> Iterator[None]:
    if name == "local":
        yield
        return
    if os.geteuid() != 0:
        sys.exit("the lab needs root")
    subprocess.run([LAB / "lab", "up", name, str(hosts)], check=True)
    try:
        yield
    finally:
        subprocess.run([LAB / "lab", "down"], check=True)


@cache
def compile_with_ours(source: Path) -> str:
    """Compiles a C or Fortran program against rankwise's MPI library, which must be in PREFIX."""
    compiler, program = "mpicc" if source.suffix == ".c" else "mpifort", PREFIX / source.name.replace(".", "-")
    subprocess.run([PREFIX / "bin" / compiler, "-O2", source, "-o", program], check=True)
    return str(program)


def on_ours(place: str, ranks: int) -> list[str]:
    """The command that a rank program follows."""
    run, lab = [str(COMMAND), "run", "-n", str(ranks)], str(LAB / "lab")
    if place == "local":
        return run
    hosts = ",".join(f"host{host}" for host in range(ranks))
    return [lab, "on", "0", *run, "--hosts", hosts, "--rsh", shlex.join([lab, "ssh"])]


def on_peer(name: str, place: str, ranks: int, source: Path) -> list[str]:
    tuned = ["env", "LAB_TUNED=1"] if name.endswith("-tuned") else []
    where = "local" if place == "local" else "lab"
    return [*tuned, str(LAB / "peer"), name.removesuffix("-tuned"), where, str(ranks), str(source)]

import ipaddress
import re
import subprocess

import pytest
from helpers import COMMAND

# A network namespace with a second interface that leads nowhere, so that Ray has something else to bind.
ISOLATED = (
    "ip link set lo up && ip link add v0 type veth peer name v1 && ip addr add 10.77.0.1/24 dev v0 && ip link set v0 up"
)


@pytest.mark.system
@pytest.mark.parametrize(
    "command", [["simulate", "--epochs", "1", "--workers", "2"], ["sweep", "--epochs", "1"]], ids=["train", "tune"]
)
def test_a_local_ray_binds_and_contacts_only_loopback(cohort, tmp_path, command):
    trace = tmp_path / "trace"
    watch = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-qq",
        "-e",
        "trace=bind,connect,listen,sendto,sendmsg",
        "-yy",
        "-s",
        "0",
        "-o",
        trace,
    ]
    job = [*COMMAND, *command, cohort.folder, "--out", tmp_path / "out"]
    subprocess.run(
        ["unshare", "--net", "sh", "-c", f'{ISOLATED} && exec "$@"', "sh", *watch, *job], check=True, timeout=400
    )
    calls = trace.read_text()
    contacted = re.findall(r'(?:connect|sendto|sendmsg)\(.*?(?:inet_addr\(|AF_INET6, )"([^"]+)"', calls)
    listening = re.findall(r"listen\(\d+<TCP(?:v6)?:\[\[?([^\]]+?)\]?:\d+\]", calls)
    assert contacted
    assert listening
    assert {
        text for text in contacted + listening if not ipaddress.ip_address(text.removeprefix("::ffff:")).is_loopback
    } == set()

"""The shipped cluster files, a real `ray up` on two nodes, and folders on a real S3 server."""

import os
import shlex
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import optuna
import pytest
import yaml
from helpers import IN_PROCESS, QUICK, hemostream, replayed, shell, wait_for, write_csv, write_images, write_weights
from optuna.trial import TrialState
from pyarrow import fs

from hemostream import api
from hemostream.cluster.connection import cluster_address, gpu_index
from hemostream.core.s3 import editing
from hemostream.data.store import Cohort
from hemostream.search_spaces.folder import Sweep
from hemostream.search_spaces.journal import open_journal
from hemostream.search_spaces.trials import read_trials
from hemostream.sim.folder import Run

REPOSITORY = Path(__file__).parents[2]
HEAD, WORKER = "10.77.0.1", "10.77.0.2"
QUICK_OPTIONS = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in QUICK.items())


@pytest.mark.parametrize("name", ["cluster.yaml", "cluster-aws.yaml"])
def test_a_cluster_file_is_valid_closed_and_ships_all_the_source(name):
    from ray.autoscaler._private.util import prepare_config, validate_config

    config = yaml.safe_load((REPOSITORY / name).read_text())
    validate_config(prepare_config(config))
    assert config["auth_mode"] == "token"
    assert "--dashboard-host=127.0.0.1 " in config["head_start_ray_commands"][-1]
    assert all("--disable-usage-stats" in config[f"{role}_start_ray_commands"][-1] for role in ("head", "worker"))
    if config["provider"]["type"] == "aws":  # Else Ray makes a group that opens ssh to the world.
        assert all(kind["node_config"]["SecurityGroupIds"] for kind in config["available_node_types"].values())
    assert {path.parent.name for path in REPOSITORY.glob("*/py.typed")} < set(config["file_mounts"].values())


def start_node(root, address):
    """An ssh server with its own processes, home, `private` folder and one core. A worker has its own network too."""
    home = root / address
    (home / "tmp").mkdir(parents=True)
    others = [line for line in Path("/etc/passwd").read_text().splitlines() if not line.startswith("root:")]
    (home / "passwd").write_text("\n".join([f"root:x:0:0::{home}:/bin/bash", *others, ""]))
    (home / "sshd").write_text(
        f"HostKey {root}/key\nAuthorizedKeysFile {root}/key.pub\nUsePAM no\nStrictModes no\nPidFile none\n"
        'SetEnv RAY_TMPDIR=/run "RAY_OVERRIDE_RESOURCES={\\"CPU\\":1}" '
        "RAY_DEFAULT_OBJECT_STORE_MAX_MEMORY_BYTES=100000000\n"
    )
    script = (
        f"mount --bind {home}/passwd /etc/passwd && mount -t tmpfs none /run && mkdir /run/sshd && "
        f"mount -t tmpfs none {root}/private && touch {home}/up && {shutil.which('sshd')} -D -f {home}/sshd; exit"
    )
    own = ["--pid", "--mount", "--fork", "--mount-proc", "--kill-child", *["--net"] * (address != HEAD)]
    node = subprocess.Popen(["unshare", *own, "sh", "-c", script])
    wait_for((home / "up").exists)
    if address != HEAD:
        shell(f"ip link add near type veth peer name far netns {node.pid} && ip link set near master lab up")
        shell(
            f"nsenter -t {node.pid} -n sh -c 'ip link set lo up; ip addr add {address}/24 dev far; ip link set far up'"
        )
    return node


@pytest.mark.system
@pytest.mark.isolated
def test_ray_up_gives_a_cluster_that_survives_the_loss_of_a_node(cohort, tmp_path):
    shell(f"ip link set lo up && ip link add lab type bridge && ip addr add {HEAD}/24 dev lab && ip link set lab up")
    shell(f"mount -t tmpfs none /run && ssh-keygen -q -t ed25519 -N '' -f {tmp_path}/key && mkdir {tmp_path}/private")
    _, worker = (start_node(tmp_path, address) for address in (HEAD, WORKER))
    config = yaml.safe_load((REPOSITORY / "cluster.yaml").read_text())
    config["provider"] |= {"head_ip": HEAD, "worker_ips": [WORKER]}
    config["auth"] = {"ssh_user": "root", "ssh_private_key": f"{tmp_path}/key"}
    config["setup_commands"][0] = f"ln -sfn {sys.prefix} ~/hemostream/.venv"
    (file := tmp_path / "cluster.yaml").write_text(yaml.safe_dump(config))
    (tmp_path / "laptop").mkdir()
    shutil.copy(REPOSITORY / "tests" / "faulty.py", tmp_path)
    laptop = {"cwd": REPOSITORY, "env": os.environ | {"HOME": f"{tmp_path}/laptop", "RAY_TMPDIR": "/run"}}
    laptop["env"]["RAY_USAGE_STATS_REPORT_URL"] = "http://127.0.0.1:9"

    def on_head(command):
        return f"{sys.prefix}/bin/ray exec {file} {shlex.quote(f'cd {tmp_path} && {command}')}"

    shell(f"{sys.prefix}/bin/ray up -y {file}", **laptop)
    wait_for(lambda: WORKER in shell(on_head(f"hemostream doctor {tmp_path}"), **laptop))
    hidden = shell(on_head(f"! hemostream simulate {cohort.folder} --out private/run"), **laptop)
    assert f"{WORKER} does not share private/run".replace("private", f"{tmp_path}/private") in hidden

    ids = [str(number) for number in range(6)]
    labels = write_csv(tmp_path / "labels.csv", [("id", "label"), *((name, "AB"[int(name) % 2]) for name in ids)])
    images, weights = write_images(tmp_path / "images", ids), write_weights(tmp_path / "weights.safetensors")
    here = api.ingest(images, labels, tmp_path / "here", api.IngestSettings(encoder="test_resnet", weights=weights))
    shell(on_head(f"cp -r {images} {weights} private"), **laptop)  # The worker cannot see them there.
    ingest = f"hemostream ingest {tmp_path}/private/images --labels {labels} --out {tmp_path}/spread"
    ingest += f" --encoder test_resnet --weights {tmp_path}/private/weights.safetensors"
    assert "Ray dashboard: http://127.0.0.1:8265" in shell(on_head(f"ray job submit -- {ingest}"), **laptop)
    assert Cohort(tmp_path / "spread").fingerprint == here.cohort.fingerprint
    assert Cohort(tmp_path / "spread").images("0")[0] == f"{tmp_path}/private/images/0/0.png"

    together = f"hemostream simulate {cohort.folder} --out {tmp_path}/run --workers 2 --recipe paper --epochs 1"
    shell(on_head(f"ray job submit -- {together} --method finetune --learning-rate 5e-4"), **laptop)
    shared = Run(tmp_path / "run")
    for own, alone in zip(shared.predictions, replayed(cohort, shared.settings).predictions, strict=True):
        assert own["probabilities"] == pytest.approx(alone["probabilities"], abs=0.01)

    command = f"hemostream sweep {cohort.folder} --out sweep --method faulty:Slow --seeds 10 {QUICK_OPTIONS}"
    sweeping = subprocess.Popen(on_head(command), shell=True, **laptop)
    wait_for(lambda: WORKER in [trial.outcome.node for trial in read_trials(tmp_path / "sweep")])
    worker.kill()
    assert "not run" in [trial.status for trial in read_trials(tmp_path / "sweep")]
    live = optuna.load_study(
        study_name="scores", storage=open_journal(tmp_path / "sweep" / "study.log", to_write=False)
    )
    wait_for(lambda: live.get_trials(states=[TrialState.COMPLETE]))  # The journal hears of a trial after the table.
    assert live.best_value > 0
    assert sweeping.wait(400) == 0
    found = Sweep(tmp_path / "sweep")
    assert {trial.outcome.node for trial in found.trials} == {HEAD, WORKER}
    plain = api.sweep(
        cohort.folder, tmp_path / "plain", api.SweepSettings(**QUICK, method="random", seeds=10), IN_PROCESS
    )
    assert [run.predictions for run in found.runs] == [run.predictions for run in plain.runs]
    shell(f"{sys.prefix}/bin/ray down -y {file}", **laptop)


@pytest.mark.system
@pytest.mark.isolated
def test_a_cluster_without_workers_grows_for_a_job(cohort, tmp_path, monkeypatch):
    """Its nodes claim a GPU that they do not have."""
    shell("ip link set lo up && mount -t tmpfs none /run")
    variables = {"HOME": tmp_path, "RAY_TMPDIR": "/run", "PATH": f"{sys.prefix}/bin:{os.environ['PATH']}"}
    variables |= {"RAY_USAGE_STATS_ENABLED": 0, "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9"}
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    worker = {"resources": {"CPU": 1, "GPU": 1, "object_store_memory": 10**8}, "max_workers": 2}
    kinds = {"ray.head.default": {"resources": {"CPU": 0}, "max_workers": 0}, "worker": worker}
    checks = ["disable_node_updaters", "disable_launch_config_check", "use_node_id_as_ip"]
    config = {
        "cluster_name": "growing",
        "max_workers": 2,
        "idle_timeout_minutes": 10,
        "provider": {"type": "fake_multinode", **dict.fromkeys(checks, True)},
        "available_node_types": {name: kind | {"node_config": {}} for name, kind in kinds.items()},
        "head_node_type": "ray.head.default",
        "auth": {},
        "file_mounts": {},
        "cluster_synced_files": [],
        **{f"{when}_commands": [] for when in ("head_start_ray", "worker_start_ray", "head_setup", "worker_setup")},
    }
    (file := tmp_path / "ray_bootstrap_config.yaml").write_text(yaml.safe_dump(config))
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", "0" * 64)
    start = f"ray start --head --num-cpus 0 --object-store-memory {10**8} --autoscaling-config {file}"
    shell(f"RAY_FAKE_CLUSTER=1 RAY_enable_autoscaler_v2=0 AUTOSCALER_UPDATE_INTERVAL_S=1 {start}")

    doctor = hemostream("doctor", "--address", "auto")
    assert "Waiting for the cluster to start a node" in doctor.stderr
    assert "cannot use its GPU. PyTorch sees no NVIDIA GPU" in doctor.stderr
    command = ["simulate", cohort.folder, "--out", tmp_path / "run", "--address", "auto", "--device", "cpu"]
    command += QUICK_OPTIONS.split()
    assert "can never be had" in hemostream(*command, "--workers", 3).stderr
    done = hemostream(*command, "--workers", 2)
    assert done.returncode == 0, done.stderr


def test_a_dashboards_address_is_told_from_a_clusters(monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "http://127.0.0.1:8265")
    with pytest.raises(api.HemostreamError, match="ray job submit"):
        cluster_address(api.Resources())


@pytest.mark.parametrize(("visible", "assigned", "index"), [("3", 3, 0), ("2,3", "3", 1), ("", 2, 2)])
def test_a_worker_takes_the_gpu_that_ray_gave_it(monkeypatch, visible, assigned, index):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert gpu_index(assigned) == index


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.system
@pytest.mark.isolated
def test_cohorts_results_and_models_live_on_s3(cohort, tmp_path, monkeypatch):
    shell("ip link set lo up")
    keys = {"AWS_ACCESS_KEY_ID": "lab", "AWS_SECRET_ACCESS_KEY": "secret", "AWS_DEFAULT_REGION": "us-east-1"}
    for name, value in (
        keys | {"AWS_EC2_METADATA_DISABLED": "true", "AWS_ENDPOINT_URL": "http://127.0.0.1:8333"}
    ).items():
        monkeypatch.setenv(name, value)
    options = ["-ip=127.0.0.1", "-s3", "-volume.max=20", "-master.volumeSizeLimitMB=64", "-master.telemetry=false"]
    (tmp_path / "server").mkdir()
    subprocess.Popen(["weed", "server", "-dir=.", *options], cwd=tmp_path / "server", stderr=subprocess.DEVNULL)
    wait_for(lambda: listening(8333))
    bucket = fs.S3FileSystem(endpoint_override="http://127.0.0.1:8333", allow_bucket_creation=True)
    bucket.create_dir("lab")

    def on_machine(name):
        monkeypatch.setenv("HEMOSTREAM_CACHE", str(tmp_path / name))

    (tmp_path / "features").mkdir()
    for sample in cohort.samples:
        np.save(tmp_path / "features" / f"{sample.sample_id}.npy", cohort.cells(sample.sample_id))
    rows = [list(vars(cohort.samples[0])), *(vars(sample).values() for sample in cohort.samples)]
    on_machine("scanner")
    api.ingest(tmp_path / "features", write_csv(tmp_path / "labels.csv", rows), "s3://lab/cohort")

    on_machine("node")
    settings = api.SweepSettings(**QUICK, method="random", seeds=2)
    Cohort(Path("s3://lab/cohort"))
    (shard,) = (tmp_path / "node").rglob("cells-*")
    fetched = shard.stat().st_ino, shard.stat().st_ctime_ns
    (tmp_path / "home" / ".aws").mkdir(parents=True)
    (tmp_path / "home" / ".aws" / "credentials").write_text(
        "[default]\naws_access_key_id=lab\naws_secret_access_key=secret\n"
    )
    configured = {name: value for name, value in os.environ.items() if "ACCESS_KEY" not in name}
    done = hemostream(
        "sweep",
        "s3://lab/cohort",
        "--out",
        "s3://lab/sweep",
        "--method",
        "random",
        "--seeds",
        2,
        *QUICK_OPTIONS.split(),
        env=configured | {"HOME": str(tmp_path / "home")},
    )
    assert done.returncode == 0, done.stderr
    assert [(path.stat().st_ino, path.stat().st_ctime_ns) for path in (tmp_path / "node").rglob("cells-*")] == [fetched]

    on_machine("laptop")
    again = api.sweep("s3://lab/cohort", "s3://lab/sweep", settings, IN_PROCESS)
    plain = api.sweep(cohort.folder, tmp_path / "plain", settings, IN_PROCESS)
    assert [trial.outcome.node for trial in again.trials] == ["127.0.0.1"] * 2
    assert [run.predictions for run in again.runs] == [run.predictions for run in plain.runs]

    with editing("s3://lab/sweep"):
        on_machine("node")
        with pytest.raises(api.HemostreamError, match="another machine is writing"):
            api.report("s3://lab/sweep")
    bucket.delete_file("lab/sweep/report.html")
    assert api.report("s3://lab/sweep").read_bytes() == bucket.open_input_stream("lab/sweep/report.html").read()

    on_machine("laptop")
    run = api.simulate("s3://lab/cohort", "s3://lab/run", plain.runs[0].settings, IN_PROCESS)
    assert run.predictions == plain.runs[0].predictions
    patient = next(sample.patient_id for sample in cohort.samples if sample.split == "train")
    assert all(api.forget(patient, ["s3://lab/cohort", "s3://lab/run"]).values())
    assert bucket.get_file_info(f"lab/cohort/{shard.name}").type == fs.FileType.NotFound
    on_machine("node")
    assert patient not in [row["sample_id"] for row in api.predict("s3://lab/run", "s3://lab/cohort").rows]
    assert not shard.exists()

    def lose_access(done, total):
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")

    with pytest.raises(api.HemostreamError, match="Cannot use s3://lab/model"):
        api.update("s3://lab/model", cohort.folder, api.UpdateSettings(method="lda"), lose_access)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret")
    assert api.update("s3://lab/model", cohort.folder).learned == []  # The finished work is uploaded, not repeated.
    on_machine("laptop")
    assert api.versions("s3://lab/model").current == 1

    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(api.HemostreamError, match="Cannot use s3://lab/other"):
        api.simulate(cohort.folder, "s3://lab/other", plain.runs[0].settings, IN_PROCESS)

# A laboratory's own machines. Fill in the addresses and the login, then from this folder: ray up cluster.yaml
# Each needs Python 3.14 with venv, make, rsync and ssh. docs/cluster.md has the rest.
cluster_name: hemostream

provider:
  type: local
  head_ip: 192.0.2.10
  worker_ips: [192.0.2.11, 192.0.2.12]

auth:
  ssh_user: lab
  ssh_private_key: ~/.ssh/hemostream  # Ray copies this key to the head, so make one for this alone.

auth_mode: token

# Only the source: whatever else is in this folder, such as patients' data, stays here.
file_mounts:
  ~/hemostream/Makefile: Makefile
  ~/hemostream/README.md: README.md
  ~/hemostream/pyproject.toml: pyproject.toml
  ~/hemostream/uv.lock: uv.lock
  ~/hemostream/api: api
  ~/hemostream/cli: cli
  ~/hemostream/cluster: cluster
  ~/hemostream/core: core
  ~/hemostream/data: data
  ~/hemostream/ensemble: ensemble
  ~/hemostream/evaluation: evaluation
  ~/hemostream/report: report
  ~/hemostream/search_spaces: search_spaces
  ~/hemostream/service: service
  ~/hemostream/sim: sim
  ~/hemostream/trainers: trainers
rsync_exclude: [__pycache__]

setup_commands:
  - make -C ~/hemostream install
  - grep -qs hemostream/cluster/node.sh ~/.bashrc || echo '. ~/hemostream/cluster/node.sh' >> ~/.bashrc

# The default autoscaler never starts the workers of a `local` provider, so the head takes the older one.
head_start_ray_commands:
  - ray stop
  - >-
    RAY_enable_autoscaler_v2=0 ray start --head --port=6379 --node-ip-address=$HEMOSTREAM_NODE_IP
    --dashboard-host=127.0.0.1 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --node-ip-address=$HEMOSTREAM_NODE_IP --disable-usage-stats

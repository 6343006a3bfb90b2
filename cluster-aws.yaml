# AWS: a CPU head, and spot GPU workers that come and go with the trials. From this folder: ray up cluster-aws.yaml
# This file is checked against Ray's schema, but has not been run. docs/cluster.md says what to fill in.
cluster_name: hemostream
max_workers: 8
idle_timeout_minutes: 5

provider:
  type: aws
  region: eu-central-1
  cache_stopped_nodes: false  # A stopped node's disk would keep its copy of the cohort.

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # It only drives, so that no trial runs without a GPU.
    node_config: &node
      InstanceType: m7i.xlarge
      ImageId: ami-00000000000000000  # An Ubuntu 24.04 image of this region with NVIDIA's driver.
      IamInstanceProfile: {Name: hemostream}  # A role that may use your bucket, start nodes, and iam:PassRole itself.
      # Your own group, open to itself and to ssh from your network. Without one, Ray opens ssh to the world.
      SecurityGroupIds: [sg-00000000000000000]
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 200, VolumeType: gp3, Encrypted: true}}
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 4, GPU: 1}
    node_config:
      <<: *node
      InstanceType: g6.xlarge
      InstanceMarketOptions: {MarketType: spot}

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
  - sudo apt-get update -qq && sudo apt-get install -y -qq make python3-venv
  - make -C ~/hemostream install
  - grep -qs hemostream/cluster/node.sh ~/.bashrc || echo '. ~/hemostream/cluster/node.sh' >> ~/.bashrc

head_setup_commands:
  - ~/hemostream/.tools/bin/uv pip install --python ~/hemostream/.venv boto3

head_start_ray_commands:
  - ray stop
  - >-
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats

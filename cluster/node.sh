# The shell of a cluster's node. `ray up` has ~/.bashrc read this.
export PATH="$HOME/hemostream/.venv/bin:$PATH"
export RAY_ADDRESS=auto RAY_AUTH_MODE=token
# Ray posts one record even with its statistics off, so that goes to a closed port of this machine.
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9
# The address that ssh came in on. Ray would take that of the default route.
HEMOSTREAM_NODE_IP=$(echo "${SSH_CONNECTION:-}" | cut -d' ' -f3)
export HEMOSTREAM_NODE_IP

#!/usr/bin/env bash
# Run `tiledseg segment "$@"` with each worker in a network namespace of its own, as on separate
# hosts. One worker is killed, and another joins. Start this in new network and process namespaces.
set -euo pipefail
ip link set lo up
ip link add hub type bridge
ip addr add 10.0.0.1/24 dev hub
ip link set hub up
dask scheduler --host 10.0.0.1 --port 8786 --no-dashboard --dashboard-address 127.0.0.1:0 &

start_worker() {
    unshare --net bash -ec "
        until ip link show inner$1 >/dev/null 2>&1; do sleep 0.05; done
        ip link set lo up
        ip addr add 10.0.0.$1/24 dev inner$1
        ip link set inner$1 up
        exec dask worker tcp://10.0.0.1:8786 --host 10.0.0.$1 --nthreads 1 --no-nanny \
            --no-dashboard --dashboard-address 127.0.0.1:0" &
    worker=$!
    until [ "$(readlink /proc/$worker/ns/net)" != "$(readlink /proc/$$/ns/net)" ]; do sleep 0.05; done
    ip link add "outer$1" type veth peer name "inner$1" netns "$worker"
    ip link set "outer$1" master hub up
}

start_worker 2
tiledseg segment "$@" --index kept --scheduler tcp://10.0.0.1:8786 &
run=$!
until [ -d kept/chunks ]; do sleep 0.02; done
kill -KILL "$worker"
start_worker 3
start_worker 4
wait "$run"

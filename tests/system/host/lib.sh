# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash
# What the scripts in this folder share.

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
log=$work/log
: >"$log"

# The tests' own settings must be the only ones.
unset "${!REGCACHE_@}" "${!FI_@}" "${!OMPI_@}" "${!UCX_@}"
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export OMPI_MCA_oob_tcp_if_include=lo
export OMPI_MCA_mpi_yield_when_idle=1

# Small queues, and the rendezvous protocol from 16 KiB, suit an emulated machine.
use_small_rxm() {
    export FI_UNIVERSE_SIZE=16 FI_OFI_RXM_SAR_LIMIT=16384
    export FI_OFI_RXM_MSG_RX_SIZE=16 FI_OFI_RXM_MSG_TX_SIZE=16
    # rxm can repost a late receive on a connection that it has closed, and crash, with or without
    # a cache. A shared receive queue outlives the connections.
    export FI_OFI_RXM_USE_SRX=1
}

fail() {
    cat "$log" >&2
    echo "FAIL: $*" >&2
    exit 1
}

pass() {
    echo "ok: $* (at $SECONDS s)"
}

# Runs a command with its output in $log, and fails unless it exits with the given status.
exits() {
    local want=$1 status=0
    shift
    timeout -k 5 150 "$@" >"$log" 2>&1 || status=$?
    ((status == want)) || fail "status $status, not $want, from: $*"
}

# How many lines of $log match.
lines() {
    grep -cE -- "$1" "$log" || true
}

# The sum of a statistic over the lines of $log whose cache's name matches.
total() {
    awk -v field="$1=" -v name="^name=${2-}" '
        $1 == "regcache:" && $2 ~ name {
            for (i = 3; i <= NF; i++)
                if (index($i, field) == 1)
                    sum += substr($i, length(field) + 1)
        }
        END { print sum + 0 }' "$log"
}

# Fails unless most of the registrations of the caches with a matching name were hits.
mostly_hit() {
    local hits misses
    hits=$(total hits "$1") misses=$(total misses "$1")
    ((hits > 2 * misses)) || fail "$1: $hits hits and $misses misses"
    echo "$1: $hits hits, $misses misses"
}

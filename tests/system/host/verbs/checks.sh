# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash
# What the two runs in the guest share. They set $run to regcache-run.
# shellcheck source=tests/system/host/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../lib.sh"

# Only what Soft-RoCE needs. The thresholds are UCX's own.
export UCX_TLS=rc_verbs,ud_verbs,self UCX_NET_DEVICES=rxe0:1 UCX_UD_VERBS_ETH_DGID_CHECK=n
export UCX_RC_VERBS_RX_QUEUE_LEN=256 UCX_UD_VERBS_RX_QUEUE_LEN=256

# The sum of a field over the caches of a report whose names match.
reported() {
    cat "$1"/*.json | { grep "\"name\":\"[^\"]*$2" || true; } | { grep -o "\"$3\":[0-9]*" || true; } |
        awk -F: '{ sum += $2 } END { print sum + 0 }'
}

# Fails unless, in the report, most gets of the matching caches hit and no other cache had any.
report_has_hits() {
    local hits misses
    hits=$(reported "$1" "$2" hits) misses=$(reported "$1" "$2" misses)
    ((hits > 2 * misses)) || fail "$2: $hits hits and $misses misses"
    (($(reported "$1" '' misses) == misses)) || fail "another cache than $2 registered too"
    echo "$2: $hits hits, $misses misses"
}

# How often the buffer that a line of resend's names was registered.
registrations() {
    lines " reg: addr=$(sed -n "s/^$1 at \(0x[0-9a-f]*\).*/\1/p" "$log") "
}

check_adapter() {
    exits 0 "${run:?}" --stats "$1"
    grep '^\[' "$log"
    for reason in domain on_demand windows flags offsets empty attributes rereg failed; do
        (($(total "passed_$reason" ibverbs/) > 0)) || fail "passed_$reason was not counted"
    done
    exits 0 "$run" "$1" fork
    pass "the adapter's own tests pass"
}

# check_ucx RESEND VERSION
check_ucx() {
    exits 0 env REGCACHE_LOG=debug "$run" "$1"
    (($(lines "^UCX $2") == 1)) || fail "this is not UCX $2"
    (($(lines ': right data$') == 5)) || fail "resend did not finish"
    (($(lines 'UCX +(WARN|ERROR)') == 0)) || fail "UCX complained"
    (($(registrations receiving) == 1)) || fail "a reused buffer was not registered just once"
    # A shared mapping is never kept, and nor is a buffer just after a discard that no hook saw.
    for change in munmap madvise 'raw munmap'; do
        (($(registrations "$change") == 2)) || fail "$change: not once before and once after"
    done
    pass "UCX $2 sends right data after five kinds of change, and registers a reused buffer once"

    exits 3 env REGCACHE_MONITOR=manual "$run" "$1"
    (($(lines ': wrong data$') == 5)) || fail "some change does no harm even when unseen"
    exits 3 "$run" --without=verbs "$1"
    pass "it sends wrong data with the monitor blind, and $(lines ': wrong data$') times on its own cache"
}

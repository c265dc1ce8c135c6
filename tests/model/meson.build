# SPDX-License-Identifier: BSD-2-Clause
if sanitized
  subdir_done()
endif

check_model = find_program('check')

# What the search must find, and the switches. A model is seen to fail without each defence.
searches = {
  'holds': [
    ['sound'],
    ['sound', 'ONE_GROUP'],
    ['DEREGISTERED_WHILE_HELD', 'NO_BIAS'],
    ['DEREGISTERED_WHILE_HELD', 'NO_GROUP_CHECK'],
    ['DEREGISTERED_WHILE_HELD', 'GATHER_BEFORE_CLEARING'],
    ['DEREGISTERED_WHILE_HELD', 'EVICT_WITHOUT_CAS'],
    ['DEREGISTERED_WHILE_HELD', 'EVICT_WHILE_REFERENCED'],
    ['DEREGISTERED_WHILE_HELD', 'SLOTS_WHILE_PARKED'],
    ['DEREGISTERED_TWICE', 'HOLD_FROM_ZERO'],
    ['WRONG_REGION', 'NO_SECOND_LOOK'],
    ['WRONG_REGION', 'BOUNDS_BEFORE_SEQ'],
    ['WRONG_REGION', 'SEQ_AFTER_STATE'],
    ['LOST', 'NO_PUT_AFTER_STALE_HOLD'],
    ['LOST', 'NO_UNPARK'],
    ['LOST', 'TRUST_COUNT_DESPITE_GROUPS'],
  ],
  'exclusive': [
    ['sound'],
    ['DEREGISTERED_WHILE_HELD', 'NO_BARRIER'],
    ['DEREGISTERED_WHILE_HELD', 'NO_SECOND_LOOK_AT_EXCLUSIVE'],
    ['LOST', 'NO_RESTART'],
    ['LOST', 'EXCLUSIVE_WITHOUT_LOCK'],
  ],
  'event_queue': [
    ['sound'],
    ['sound', 'TWO_POSTERS', 'SLOTS=1'],
    ['STALE_HIT', 'TWO_POSTERS', 'NO_PENDING_CHECK'],
    ['STALE_HIT', 'TWO_POSTERS', 'NO_DRAIN_ON_LOCK'],
    ['STALE_HIT', 'TWO_POSTERS', 'UNCOUNT_BEFORE_APPLYING'],
    ['STALE_HIT', 'TWO_POSTERS', 'SLOTS=1', 'NO_OVERFLOW'],
    ['STALE_HIT', 'TWO_POSTERS', 'SLOTS=1', 'COUNT_LOSS_BEFORE_KIND'],
    ['STALE_HIT', 'TWO_POSTERS', 'STOP_AT_UNFILLED_SLOT'],
    ['DEADLOCK', 'TWO_POSTERS', 'WAIT_FOR_LOCK'],
  ],
  'rings': [
    ['sound'],
    ['LOST', 'FIRST_RING_WHENEVER_FREE'],
    ['LOST', 'SPARE_HEAD_READ_LAST'],
  ],
  'grace': [
    ['sound'],
    ['STALE_HIT', 'TIMEOUT_FOR_EVIDENCE'],
    ['STALE_HIT', 'FREE_THE_LATER_ONES'],
    ['LOST', 'ONE_PERIOD_ONLY'],
  ],
  'keys': [
    ['sound'],
    ['KEY_ENDED', 'END_KEYS_BEFORE_CALL'],
    ['KEY_ENDED', 'NO_RACING'],
    ['KEY_ENDED', 'NO_SUSPICION_AT_MAP'],
    ['STALE_HIT', 'NO_REPORT_AFTER_CALL'],
  ],
  'changes': [
    ['sound', 'HOOKS', 'LIFTED_MARKS'],
    ['sound', 'AUTO', 'CHANGES=1', 'ONLY_DISCARDS', 'LIFTED_MARKS'],
    ['STALE_HIT', 'HOOKS', 'CHANGES=1', 'LIFTED_MARKS', 'NO_REPORT_AFTER_CALL'],
    ['sound', 'HOOKS'],
    ['sound', 'HOOKS', 'GETTERS=2', 'CHANGES=1'],
    ['sound', 'UFFD'],
    ['sound', 'STRICT', 'CHANGES=1'],
    ['sound', 'AUTO'],
    ['STALE_HIT', 'UFFD', 'CHANGES=1', 'FLAG_AFTER_READ'],
    ['STALE_HIT', 'UFFD', 'CHANGES=1', 'NO_PROBE'],
    ['STALE_HIT', 'UFFD', 'CHANGES=1', 'WAIT_BEFORE_PROBE'],
    ['STALE_HIT', 'UFFD', 'CHANGES=1', 'NO_UNCACHEABLE'],
    ['STALE_HIT', 'UFFD', 'CHANGES=1', 'NO_SECOND_QUERY'],
    ['STALE_HIT', 'AUTO', 'CHANGES=1', 'NO_REPORT_OF_MAPS'],
    ['STALE_HIT', 'AUTO', 'CHANGES=1', 'NO_FIRST_MARK_CHECK'],
    ['STALE_HIT', 'AUTO', 'ONLY_DISCARDS', 'NO_REPORT_OF_ANNOUNCED'],
    ['STALE_HIT', 'HOOKS', 'CHANGES=1', 'NO_PENDING_INVALIDATION'],
    ['STALE_HIT', 'HOOKS', 'CHANGES=1', 'WATCH_BEFORE_LISTING'],
    ['DEADLOCK', 'HOOKS', 'GETTERS=2', 'CHANGES=0', 'NO_RELEASE_OF_WAITERS'],
    # These are needed where a signal handler jumps out as the system call returns.
    ['STALE_HIT', 'AUTO', 'CHANGES=1', 'NO_MAYBE_FOR_MARKED', 'NO_REPORT_AFTER_CALL'],
    ['STALE_HIT', 'HOOKS', 'CHANGES=1', 'NO_SECOND_MARK_CHECK', 'NO_REPORT_AFTER_CALL'],
    ['STALE_HIT', 'HOOKS', 'CHANGES=1', 'UNMARK_BEFORE_CALL', 'NO_REPORT_AFTER_CALL'],
    # The limits that docs/monitors.md lists.
    ['STALE_HIT', 'AUTO', 'CHANGES=1', 'RAW_MAP_AFTER_RAW_UNMAP'],
    ['STALE_HIT', 'AUTO', 'CHANGES=1', 'LIFTED_MARKS'],
    ['STALE_HIT', 'AUTO', 'ONLY_DISCARDS', 'DISCARDS_AROUND_FIRST_WATCH'],
  ],
}

foreach model, list : searches
  foreach search : list
    test('-'.join([model] + search).to_lower(), check_model,
      args: [files(model + '.pml'), search], suite: 'model', timeout: 600)
  endforeach
endforeach

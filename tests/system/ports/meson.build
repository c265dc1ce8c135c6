# SPDX-License-Identifier: BSD-2-Clause

# A sanitizer refuses `hooks` and `reloc`.
if sanitized
  subdir_done()
endif

# `run` builds the same program for other systems.
test('portable', executable('portable', 'portable.c', dependencies: check_dep),
  args: ['uffd', 'hooks', with_reloc ? 'reloc' : []], suite: 'ports', timeout: 900)

# SPDX-License-Identifier: BSD-2-Clause
subdir('basic')
subdir('backend')
subdir('provider')
subdir('verbs')
subdir('fabric')
subdir('peer')
subdir('mpi')
subdir('gpu')

# SPDX-License-Identifier: BSD-2-Clause

# The programs of the `faults` suite, by name.
fault_tests = {}

subdir('runtime')
subdir('monitor')
subdir('device')
subdir('core')
subdir('backend')
subdir('fabric')
subdir('peer')
subdir('host')
subdir('neighbours')
subdir('ports')
subdir('inject')
subdir('soak')
subdir('tools')
subdir('package')
subdir('demo')
subdir('scripts')

# SPDX-License-Identifier: BSD-2-Clause
# A project of its own, which ../run copies out of the checkout.
project('consumer', 'c', default_options: ['buildtype=debug', 'warning_level=2', 'werror=true'])

executable('default', 'use.c', dependencies: dependency('regcache', version: '>= 1.0'),
  install: true)
executable('uring', 'backend.c', c_args: '-DURING', dependencies: dependency('regcache-uring'))

executable('static', 'use.c', dependencies: dependency('regcache', static: true))
executable('uring-static', 'backend.c', c_args: '-DURING',
  dependencies: dependency('regcache-uring', static: true))
shared_module('plugin', 'use.c', c_args: '-DPLUGIN',
  dependencies: dependency('regcache', static: true))

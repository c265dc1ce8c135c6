/* SPDX-License-Identifier: BSD-2-Clause */
/* A module of the rcache component: one for each transport device, with a cache of its own. */
#ifndef RGC_HOST_OPENMPI_MODULE_H
#define RGC_HOST_OPENMPI_MODULE_H

#include <opal_config.h>
#include <opal/mca/rcache/base/base.h>
#include <opal/mca/rcache/rcache.h>

#include <regcache.h>

extern bool rgc_ompi_print_stats;

mca_rcache_base_module_t *rgc_ompi_module_create(mca_rcache_base_component_t *component,
						 mca_rcache_base_resources_t *resources);

#endif

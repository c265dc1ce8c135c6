/* SPDX-License-Identifier: BSD-2-Clause */
/* An rcache component for Open MPI 4.1. Each module, one per transport device, has a cache. */
#ifndef RGC_HOST_OPENMPI_COMPONENT_H
#define RGC_HOST_OPENMPI_COMPONENT_H

#include <opal_config.h>
#include <opal/mca/rcache/base/base.h>
#include <opal/mca/rcache/rcache.h>

#include <regcache.h>

/* Open MPI makes this name from the file's. */
extern REGCACHE_API mca_rcache_base_component_t mca_rcache_grdma_component;
extern bool rgc_ompi_print_stats;

mca_rcache_base_module_t *rgc_ompi_module_create(mca_rcache_base_resources_t *resources);

#endif

// SPDX-License-Identifier: BSD-2-Clause
/* An rcache component for Open MPI 4.1. */
#include "module.h"

#include <opal/constants.h>
#include <opal/mca/base/mca_base_var.h>
#include <opal/util/output.h>

/* Open MPI makes this name from the file's. */
extern REGCACHE_API mca_rcache_base_component_t mca_rcache_grdma_component;

static int component_register(void)
{
	/* The one parameter of the component that this replaces. */
	rgc_ompi_print_stats = false;
	mca_base_component_var_register(&mca_rcache_grdma_component.rcache_version, "print_stats",
					"Print regcache's hits and misses at the end of the run",
					MCA_BASE_VAR_TYPE_BOOL, NULL, 0, 0, OPAL_INFO_LVL_9,
					MCA_BASE_VAR_SCOPE_READONLY, &rgc_ompi_print_stats);
	return OPAL_SUCCESS;
}

static int component_open(void)
{
	/* The framework's version number stays the same when a release or CUDA changes this. */
	if (OBJ_CLASS(mca_rcache_base_registration_t)->cls_sizeof ==
	    sizeof(mca_rcache_base_registration_t))
		return OPAL_SUCCESS;
	opal_output(0,
		    "regcache: its rcache component was built for another Open MPI (%d.%d.%d); "
		    "rebuild it, or use regcache-run --only=fabric",
		    OPAL_MAJOR_VERSION, OPAL_MINOR_VERSION, OPAL_RELEASE_VERSION);
	return OPAL_ERR_NOT_AVAILABLE;
}

static mca_rcache_base_module_t *component_init(mca_rcache_base_resources_t *resources)
{
	return rgc_ompi_module_create(&mca_rcache_grdma_component, resources);
}

mca_rcache_base_component_t mca_rcache_grdma_component = {
	.rcache_version = {
		MCA_RCACHE_BASE_VERSION_3_0_0,
		.mca_component_name = "grdma",
		MCA_BASE_MAKE_VERSION(component, OPAL_MAJOR_VERSION, OPAL_MINOR_VERSION,
				      OPAL_RELEASE_VERSION),
		.mca_open_component = component_open,
		.mca_register_component_params = component_register,
	},
	.rcache_init = component_init,
};

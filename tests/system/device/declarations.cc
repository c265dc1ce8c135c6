/* SPDX-License-Identifier: BSD-2-Clause */
/* Compiles only if the library's declarations, and the stand-ins', agree with the vendors' own. */
#include <cstddef>
#include <type_traits>

#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <level_zero/ze_api.h>

#include "hsa_api.h"
#include "ze_calls.h"

/* Whether two types are passed alike, and what they point to is laid out alike. */
template <class A, class B>
struct alike
    : std::bool_constant<sizeof(A) == sizeof(B) && !std::is_pointer_v<A> && !std::is_pointer_v<B> &&
			 std::is_class_v<A> == std::is_class_v<B>> {
};
template <> struct alike<void, void> : std::true_type {
};
template <class A, class B> constexpr bool targets_alike()
{
	/* Ours is void for a handle, and for a descriptor that the stand-in ignores. */
	if constexpr (std::is_void_v<A>)
		return std::is_void_v<B> || std::is_class_v<B>;
	else if constexpr (std::is_same_v<A, rgc_hsa_pointer>)
		return sizeof(A) <= sizeof(B);
	else
		return alike<A, B>::value;
}
template <class A, class B> struct alike<A *, B *> : std::bool_constant<targets_alike<A, B>()> {
};
template <class R, class... P, class S, class... Q>
struct alike<R(P...), S(Q...)>
    : std::bool_constant<alike<R, S>::value && (alike<P, Q>::value && ...)> {
};

#define STANDIN(name, parameters)                                                                  \
	static_assert(alike<uint32_t parameters, decltype(name)>::value, #name);
#define CALL(ours, theirs) static_assert(alike<decltype(ours), decltype(&(theirs))>::value)
#define VALUE(ours, theirs) static_assert(uint32_t(ours) == uint32_t(theirs))
#define SIZE(ours, theirs) static_assert(sizeof(ours) == sizeof(theirs))
#define FIELD(ours, field, theirs, their_field)                                                    \
	static_assert(offsetof(ours, field) == offsetof(theirs, their_field) &&                    \
		      sizeof(ours::field) == sizeof(theirs::their_field))
#define CHAINED(ours, theirs)                                                                      \
	SIZE(ours, theirs);                                                                        \
	FIELD(ours, stype, theirs, stype);                                                         \
	FIELD(ours, next, theirs, pNext)

HSA_CALLS(STANDIN)
CALL(rgc_hsa_driver::init, hsa_init);
CALL(rgc_hsa_driver::shut_down, hsa_shut_down);
CALL(rgc_hsa_driver::iterate_agents, hsa_iterate_agents);
CALL(rgc_hsa_driver::agent_info, hsa_agent_get_info);
CALL(rgc_hsa_driver::pointer_info, hsa_amd_pointer_info);
CALL(rgc_hsa_driver::register_callback, hsa_amd_register_deallocation_callback);
CALL(rgc_hsa_driver::deregister_callback, hsa_amd_deregister_deallocation_callback);
CALL(rgc_hsa_driver::export_dmabuf, hsa_amd_portable_export_dmabuf);
CALL(rgc_hsa_driver::close_dmabuf, hsa_amd_portable_close_dmabuf);
VALUE(RGC_HSA_SUCCESS, HSA_STATUS_SUCCESS);
VALUE(RGC_HSA_BREAK, HSA_STATUS_INFO_BREAK);
VALUE(RGC_HSA_INVALID_ALLOCATION, HSA_STATUS_ERROR_INVALID_ALLOCATION);
VALUE(RGC_HSA_NOT_INITIALIZED, HSA_STATUS_ERROR_NOT_INITIALIZED);
VALUE(RGC_HSA_POINTER_UNKNOWN, HSA_EXT_POINTER_TYPE_UNKNOWN);
VALUE(RGC_HSA_POINTER_ALLOCATED, HSA_EXT_POINTER_TYPE_HSA);
VALUE(RGC_HSA_POINTER_LOCKED, HSA_EXT_POINTER_TYPE_LOCKED);
VALUE(RGC_HSA_POINTER_GRAPHICS, HSA_EXT_POINTER_TYPE_GRAPHICS);
VALUE(RGC_HSA_POINTER_IPC, HSA_EXT_POINTER_TYPE_IPC);
VALUE(RGC_HSA_AGENT_DEVICE, HSA_AGENT_INFO_DEVICE);
VALUE(RGC_HSA_DEVICE_GPU, HSA_DEVICE_TYPE_GPU);
VALUE(STANDIN_HSA_INVALID_ARGUMENT, HSA_STATUS_ERROR_INVALID_ARGUMENT);
VALUE(STANDIN_HSA_INVALID_AGENT, HSA_STATUS_ERROR_INVALID_AGENT);
VALUE(STANDIN_HSA_OUT_OF_RESOURCES, HSA_STATUS_ERROR_OUT_OF_RESOURCES);
VALUE(STANDIN_HSA_POOL_ALLOC_ALLOWED, HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALLOWED);
VALUE(STANDIN_HSA_DEVICE_CPU, HSA_DEVICE_TYPE_CPU);
SIZE(uint32_t, hsa_device_type_t);
FIELD(rgc_hsa_agent, handle, hsa_agent_t, handle);
FIELD(rgc_hsa_pointer, size, hsa_amd_pointer_info_t, size);
FIELD(rgc_hsa_pointer, type, hsa_amd_pointer_info_t, type);
FIELD(rgc_hsa_pointer, base, hsa_amd_pointer_info_t, agentBaseAddress);
FIELD(rgc_hsa_pointer, host_base, hsa_amd_pointer_info_t, hostBaseAddress);
FIELD(rgc_hsa_pointer, len, hsa_amd_pointer_info_t, sizeInBytes);
FIELD(rgc_hsa_pointer, user_data, hsa_amd_pointer_info_t, userData);
FIELD(rgc_hsa_pointer, owner, hsa_amd_pointer_info_t, agentOwner);

ZE_CALLS(STANDIN)
CALL(rgc_ze_loader::get_drivers, zeDriverGet);
CALL(rgc_ze_loader::driver_properties, zeDriverGetProperties);
CALL(rgc_ze_loader::get_devices, zeDeviceGet);
CALL(rgc_ze_loader::get_subdevices, zeDeviceGetSubDevices);
CALL(rgc_ze_loader::device_properties, zeDeviceGetProperties);
CALL(rgc_ze_loader::create_context, zeContextCreate);
CALL(rgc_ze_loader::destroy_context, zeContextDestroy);
CALL(rgc_ze_loader::allocation_properties, zeMemGetAllocProperties);
CALL(rgc_ze_loader::address_range, zeMemGetAddressRange);
CALL(rgc_ze_loader::virtual_access, zeVirtualMemGetAccessAttribute);
VALUE(RGC_ZE_SUCCESS, ZE_RESULT_SUCCESS);
VALUE(RGC_ZE_UNINITIALIZED, ZE_RESULT_ERROR_UNINITIALIZED);
VALUE(RGC_ZE_DRIVER_PROPERTIES, ZE_STRUCTURE_TYPE_DRIVER_PROPERTIES);
VALUE(RGC_ZE_DEVICE_PROPERTIES, ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES);
VALUE(RGC_ZE_CONTEXT_DESC, ZE_STRUCTURE_TYPE_CONTEXT_DESC);
VALUE(RGC_ZE_ALLOCATION_PROPERTIES, ZE_STRUCTURE_TYPE_MEMORY_ALLOCATION_PROPERTIES);
VALUE(RGC_ZE_EXPORT_FD, ZE_STRUCTURE_TYPE_EXTERNAL_MEMORY_EXPORT_FD);
VALUE(RGC_ZE_MEMORY_UNKNOWN, ZE_MEMORY_TYPE_UNKNOWN);
VALUE(RGC_ZE_MEMORY_HOST, ZE_MEMORY_TYPE_HOST);
VALUE(RGC_ZE_MEMORY_DEVICE, ZE_MEMORY_TYPE_DEVICE);
VALUE(RGC_ZE_MEMORY_SHARED, ZE_MEMORY_TYPE_SHARED);
VALUE(RGC_ZE_DEVICE_GPU, ZE_DEVICE_TYPE_GPU);
VALUE(RGC_ZE_DMA_BUF, ZE_EXTERNAL_MEMORY_TYPE_FLAG_DMA_BUF);
VALUE(STANDIN_ZE_DEVICE_LOST, ZE_RESULT_ERROR_DEVICE_LOST);
VALUE(STANDIN_ZE_OUT_OF_DEVICE_MEMORY, ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY);
VALUE(STANDIN_ZE_UNSUPPORTED_FEATURE, ZE_RESULT_ERROR_UNSUPPORTED_FEATURE);
VALUE(STANDIN_ZE_INVALID_ARGUMENT, ZE_RESULT_ERROR_INVALID_ARGUMENT);
VALUE(STANDIN_ZE_INVALID_NULL_POINTER, ZE_RESULT_ERROR_INVALID_NULL_POINTER);
VALUE(STANDIN_ZE_DEVICE_VPU, ZE_DEVICE_TYPE_VPU);
VALUE(STANDIN_ZE_INIT_VPU_ONLY, ZE_INIT_FLAG_VPU_ONLY);
CHAINED(rgc_ze_driver_properties, ze_driver_properties_t);
FIELD(rgc_ze_driver_properties, version, ze_driver_properties_t, driverVersion);
CHAINED(rgc_ze_device_properties, ze_device_properties_t);
FIELD(rgc_ze_device_properties, type, ze_device_properties_t, type);
FIELD(rgc_ze_device_properties, vendor, ze_device_properties_t, vendorId);
CHAINED(rgc_ze_context_desc, ze_context_desc_t);
FIELD(rgc_ze_context_desc, flags, ze_context_desc_t, flags);
CHAINED(rgc_ze_allocation_properties, ze_memory_allocation_properties_t);
FIELD(rgc_ze_allocation_properties, type, ze_memory_allocation_properties_t, type);
FIELD(rgc_ze_allocation_properties, id, ze_memory_allocation_properties_t, id);
FIELD(rgc_ze_allocation_properties, page_size, ze_memory_allocation_properties_t, pageSize);
CHAINED(rgc_ze_export_fd, ze_external_memory_export_fd_t);
FIELD(rgc_ze_export_fd, flags, ze_external_memory_export_fd_t, flags);
FIELD(rgc_ze_export_fd, fd, ze_external_memory_export_fd_t, fd);

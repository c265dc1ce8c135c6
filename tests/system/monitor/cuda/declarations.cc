/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Compiles only if our declarations agree with NVIDIA's. We write int for an enum and void * for a
 * handle, so types are compared by how they are passed, which takes templates. `check-header` gives
 * it the constants.
 */
#include <cstddef>
#include <type_traits>

/* This declares each symbol under its own name, those that newer ones have replaced too. */
#define __CUDA_API_VERSION_INTERNAL
#include <cuda.h>

#include "api.h"

template <class Ours, class Theirs> struct alike : std::is_same<Ours, Theirs> {
};

template <class Theirs> struct alike<int, Theirs> {
	static constexpr bool value = std::is_same_v<int, Theirs> ||
				      (std::is_enum_v<Theirs> && sizeof(Theirs) == sizeof(int));
};

template <class Ours, class Theirs> struct alike<Ours *, Theirs *> : alike<Ours, Theirs> {
};
template <class Ours, class Theirs> struct alike<const Ours, const Theirs> : alike<Ours, Theirs> {
};

template <class... Ours, class... Theirs> struct alike<int(Ours...), CUresult(Theirs...)> {
	static constexpr bool value = (alike<Ours, Theirs>::value && ...);
};

template <> struct alike<void *, CUcontext> : std::true_type {
};
template <> struct alike<void *, CUstream> : std::true_type {
};

#define SAME_STRUCT(ours, theirs)                                                                  \
	static_assert(sizeof(ours) == sizeof(theirs) && alignof(ours) == alignof(theirs),          \
		      #theirs);                                                                    \
	template <> struct alike<ours, theirs> : std::true_type {                                  \
	}
#define SAME_FIELD(ours, our_field, theirs, their_field)                                           \
	static_assert(offsetof(ours, our_field) == offsetof(theirs, their_field) &&                \
			      sizeof(ours{}.our_field) == sizeof(theirs{}.their_field),            \
		      #their_field)

SAME_STRUCT(rgc_cu_ipc_handle, CUipcMemHandle);

SAME_STRUCT(rgc_cu_allocation_properties, CUmemAllocationProp);
SAME_FIELD(rgc_cu_allocation_properties, type, CUmemAllocationProp, type);
SAME_FIELD(rgc_cu_allocation_properties, handle_types, CUmemAllocationProp, requestedHandleTypes);
SAME_FIELD(rgc_cu_allocation_properties, location_type, CUmemAllocationProp, location.type);
SAME_FIELD(rgc_cu_allocation_properties, location, CUmemAllocationProp, location.id);
SAME_FIELD(rgc_cu_allocation_properties, win32_metadata, CUmemAllocationProp, win32HandleMetaData);
SAME_FIELD(rgc_cu_allocation_properties, flags, CUmemAllocationProp, allocFlags);

SAME_STRUCT(cu_access, CUmemAccessDesc);
SAME_FIELD(cu_access, location_type, CUmemAccessDesc, location.type);
SAME_FIELD(cu_access, location, CUmemAccessDesc, location.id);
SAME_FIELD(cu_access, flags, CUmemAccessDesc, flags);

#define SAME_CALL(name, symbol, parameters)                                                        \
	static_assert(alike<int parameters, decltype(symbol)>::value, #symbol);
CU_CALLS(SAME_CALL)

#define SAME_CONSTANT(ours, theirs)                                                                \
	static_assert((long long)(ours) == (long long)(theirs), #theirs);
CONSTANTS(SAME_CONSTANT)

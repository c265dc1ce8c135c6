/* SPDX-License-Identifier: BSD-2-Clause */
/* The one file that is compiled for each release that the stand-in plays. */
#include "internal.h"

const int driver_version = DRIVER_VERSION;

/* SPDX-License-Identifier: BSD-2-Clause */
/* A library that calls its host under the loader's lock. */
void construct(void);

__attribute__((constructor)) static void call_the_host(void)
{
	construct();
}

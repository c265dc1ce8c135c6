# SPDX-License-Identifier: BSD-2-Clause
cmake_minimum_required(VERSION 3.16)
project(consumer C)

find_package(PkgConfig REQUIRED)
pkg_check_modules(REGCACHE REQUIRED IMPORTED_TARGET regcache>=1.0)
pkg_check_modules(REGCACHE_URING REQUIRED IMPORTED_TARGET regcache-uring)

add_executable(shared use.c)
target_link_libraries(shared PkgConfig::REGCACHE)

add_executable(uring backend.c)
target_compile_definitions(uring PRIVATE URING)
target_link_libraries(uring PkgConfig::REGCACHE_URING)

add_executable(static use.c)
target_include_directories(static PRIVATE ${REGCACHE_INCLUDE_DIRS})
target_link_libraries(static ${REGCACHE_LIBDIR}/libregcache.a ${CMAKE_DL_LIBS}
  ${REGCACHE_STATIC_LDFLAGS_OTHER})

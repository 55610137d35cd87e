cmake_minimum_required(VERSION 3.25)
project(gpujobd VERSION 1.1.0 DESCRIPTION "A GPU job daemon" LANGUAGES C)

option(GPUJOB_CUDA "Build the CUDA back end if nvcc is found" ON)
option(GPUJOB_TESTS "Build the tests and benchmarks" ON)
option(GPUJOB_FUZZ "Build the libFuzzer targets (needs clang)" OFF)
option(GPUJOB_WERROR "Treat warnings as errors" OFF)
set(GPUJOB_SANITIZE "" CACHE STRING "What -fsanitize= takes, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

include(GNUInstallDirs)
include(cmake/compiler.cmake)
include(cmake/cuda.cmake)

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)

add_subdirectory(protocol)
add_subdirectory(kernels)
add_subdirectory(daemon)
add_subdirectory(client)
include(cmake/install.cmake)
if(GPUJOB_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()

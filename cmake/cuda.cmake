# Sets GPUJOB_HAVE_CUDA, and picks the architectures unless CMAKE_CUDA_ARCHITECTURES or CUDAARCHS names them.

set(GPUJOB_HAVE_CUDA OFF)
if(NOT GPUJOB_CUDA)
    message(NOTICE "GPUJOB_CUDA is off: building the CPU back end only")
    return()
endif()

include(${CMAKE_CURRENT_LIST_DIR}/cuda_choice.cmake)
choose_nvcc(nvcc)
if(NOT nvcc)
    message(NOTICE "No nvcc of CUDA ${oldest_toolkit} or later (CUDACXX names one): building the CPU back end only")
    return()
elseif(NOT CMAKE_CUDA_COMPILER)
    unset(CMAKE_CUDA_COMPILER CACHE)
    if("$ENV{CUDACXX}" STREQUAL "") # which CMake reads itself, with any flags in it
        set(CMAKE_CUDA_COMPILER "${nvcc}" CACHE FILEPATH "CUDA compiler")
    endif()
endif()

# A build folder from 1.0 has that version's own choice in its cache, which must not pass for the user's.
get_property(cached_as CACHE CMAKE_CUDA_ARCHITECTURES PROPERTY HELPSTRING)
if(cached_as STREQUAL "GPU architectures to build for")
    unset(CMAKE_CUDA_ARCHITECTURES CACHE)
endif()
if(NOT CMAKE_CUDA_ARCHITECTURES)
    if("$ENV{CUDAARCHS}" STREQUAL "")
        choose_architectures(CMAKE_CUDA_ARCHITECTURES "${nvcc}")
    else() # CMake itself reads it only in a new build folder
        set(CMAKE_CUDA_ARCHITECTURES "$ENV{CUDAARCHS}" CACHE STRING "CUDA architectures" FORCE)
    endif()
endif()

# The static runtime loads the driver on first use, so one binary starts with or without it.
set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
set(CMAKE_CUDA_STANDARD 17)
enable_language(CXX CUDA)
find_package(CUDAToolkit REQUIRED)
set(GPUJOB_HAVE_CUDA ON)
add_compile_definitions(GPUJOB_HAVE_CUDA)
message(NOTICE "Building the CUDA back end with CUDA ${CUDAToolkit_VERSION} for ${CMAKE_CUDA_ARCHITECTURES}")

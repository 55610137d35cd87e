# Peers and load generators; run.py drives them.
if(GPUJOB_HAVE_CUDA)
    add_executable(peer_copy peer_copy.cu)
    add_executable(peer_cub peer_cub.cu)
    add_executable(peer_cub_scan peer_cub_scan.cu)
endif()

add_executable(fill_log fill_log.c)
target_link_libraries(fill_log PRIVATE metrics)

add_executable(load load.c)
target_link_libraries(load PRIVATE gpujob_static)
if(GPUJOB_HAVE_CUDA)
    add_executable(peer_context peer_context.cu)
endif()

# Slim toolkits have no NPP.
find_path(NPP_INCLUDE_DIR nppi.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
if(GPUJOB_HAVE_CUDA AND TARGET CUDA::nppif AND NPP_INCLUDE_DIR)
    add_executable(peer_npp peer_npp.cu)
    target_include_directories(peer_npp SYSTEM PRIVATE ${NPP_INCLUDE_DIR})
    target_link_libraries(peer_npp PRIVATE CUDA::nppif CUDA::nppicc CUDA::nppc)
endif()

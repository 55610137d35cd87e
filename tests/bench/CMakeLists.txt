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

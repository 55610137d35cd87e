# Peers and load generators; run.py drives them.
if(GPUJOB_HAVE_CUDA)
    add_executable(peer_copy peer_copy.cu)
endif()

if(GPUJOB_HAVE_CUDA)
    add_executable(compile_kernel compile_kernel.c)
    target_link_libraries(compile_kernel PRIVATE kernels)
endif()

# The daemon with rig.c in front of every job's execution. It is never installed.
add_executable(gpujobd_rigged ${PROJECT_SOURCE_DIR}/daemon/main.c rig.c)
target_link_libraries(gpujobd_rigged PRIVATE server)
target_link_options(gpujobd_rigged PRIVATE LINKER:--wrap=work_execute,--wrap=cuda_run_round)

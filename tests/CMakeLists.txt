set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

add_subdirectory(unit)
add_subdirectory(library)
add_subdirectory(daemon)
add_subdirectory(bench)
if(GPUJOB_FUZZ)
    add_subdirectory(fuzz)
endif()

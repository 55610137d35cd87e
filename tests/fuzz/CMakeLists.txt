# fuzz_target(NAME LIBRARY...) builds fuzz_NAME.c and adds a short seeded run, which starts from seeds/NAME/.
function(fuzz_target name)
    add_executable(fuzz_${name} fuzz_${name}.c)
    target_link_libraries(fuzz_${name} PRIVATE ${ARGN})
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
    target_compile_options(fuzz_${name} PRIVATE -Wno-missing-prototypes)
    set(corpus ${CMAKE_CURRENT_BINARY_DIR}/corpus/${name})
    file(MAKE_DIRECTORY ${corpus})
    add_test(NAME fuzz_${name} COMMAND fuzz_${name} -seed=1 -runs=100000 -max_total_time=4 ${corpus}
                                       ${CMAKE_CURRENT_SOURCE_DIR}/seeds/${name})
    set_tests_properties(fuzz_${name} PROPERTIES LABELS fuzz)
    add_dependencies(fuzzers fuzz_${name})
endfunction()

add_custom_target(fuzzers)

add_library(round_trip STATIC round_trip.c)
target_link_libraries(round_trip PUBLIC formats)
foreach(reader images pnm npy text)
    fuzz_target(${reader} round_trip)
endforeach()
fuzz_target(exif formats)
fuzz_target(requests server)
fuzz_target(expr kernels)

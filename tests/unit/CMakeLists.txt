pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
if(GPUJOB_FUZZ)
    add_compile_options(-fno-sanitize=fuzzer-no-link)
endif()

# unit_test(NAME LIBRARY...) builds test_NAME.c, with NAME_reference.c if there is one.
function(unit_test name)
    file(GLOB reference CONFIGURE_DEPENDS ${name}_reference.c)
    add_executable(test_${name} test_${name}.c ${reference})
    target_link_libraries(test_${name} PRIVATE PkgConfig::CMOCKA ${ARGN})
    add_test(NAME ${name} COMMAND test_${name})
endfunction()

# op_test(NAME) is a unit test on the harness, run once for each back end.
function(op_test name)
    unit_test(${name} harness)
    add_test(NAME ${name}_cuda COMMAND test_${name} cuda)
    set_tests_properties(${name}_cuda PROPERTIES SKIP_RETURN_CODE 77)
endfunction()

add_library(harness STATIC harness.c)
target_link_libraries(harness PUBLIC server PkgConfig::CMOCKA)

file(STRINGS ${PROJECT_SOURCE_DIR}/kernels/ops.def ops REGEX "^OP\\(")
list(TRANSFORM ops REPLACE "OP\\(.*, (.*)\\)" "\\1")
list(REMOVE_DUPLICATES ops)
foreach(op IN LISTS ops ITEMS indexing gather)
    op_test(${op})
endforeach()

target_sources(test_blur PRIVATE blur_checks.c)
target_sources(test_convolve PRIVATE window_reference.c)
target_sources(test_quantile PRIVATE sort_reference.c)

op_test(jpeg_decode)
target_sources(test_jpeg_decode PRIVATE jpeg_files.c)
target_compile_options(test_jpeg_decode PRIVATE -Wno-missing-field-initializers)
op_test(jpeg_encode)
target_link_options(test_jpeg_encode PRIVATE LINKER:--wrap=op_find)

unit_test(whole_file gpuctl_commands)
target_link_options(test_whole_file PRIVATE LINKER:--wrap=access)

add_library(array_cases STATIC array_cases.c expr_reference.c lines_reference.c)
target_link_libraries(array_cases PUBLIC harness)
foreach(op map reduce find histogram select sort quantile layout join indexing)
    target_link_libraries(test_${op} PRIVATE array_cases)
endforeach()

# The fake is already loaded under NVML's name when the monitor asks for it, so a real one is never reached.
add_library(fake_nvml SHARED fake_nvml.c)
set_target_properties(fake_nvml PROPERTIES OUTPUT_NAME nvidia-ml SOVERSION 1
                                           LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/fake_nvml)
unit_test(metrics metrics -Wl,--no-as-needed fake_nvml)
unit_test(expr_kernels array_cases)
unit_test(graph harness)
unit_test(protocol protocol)

# Language level, warnings, sanitizers, ccache and output folders for every target.

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# -DGPUJOB_CCACHE=OFF, or a launcher of the user's own, keeps ccache out.
find_program(GPUJOB_CCACHE ccache)
foreach(language C CXX CUDA)
    if(GPUJOB_CCACHE AND NOT CMAKE_${language}_COMPILER_LAUNCHER
       AND NOT DEFINED ENV{CMAKE_${language}_COMPILER_LAUNCHER})
        set(CMAKE_${language}_COMPILER_LAUNCHER ${GPUJOB_CCACHE})
    endif()
endforeach()

include_directories(${PROJECT_SOURCE_DIR})
add_compile_definitions(_GNU_SOURCE GPUJOB_VERSION="${PROJECT_VERSION}")

# No contraction: the two back ends must round alike.
add_compile_options("$<$<COMPILE_LANGUAGE:C>:-Wall;-Wextra;-Wshadow;-Wmissing-prototypes;-ffp-contract=off>"
                    "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-Wall,-Wextra>")
# Tables leave out the fields that are zero.
add_compile_options("$<$<COMPILE_LANG_AND_ID:C,Clang>:-Wno-missing-field-initializers>")
if(GPUJOB_WERROR)
    add_compile_options("$<$<COMPILE_LANGUAGE:C>:-Werror>" "$<$<COMPILE_LANGUAGE:CUDA>:-Werror=all-warnings>")
endif()

if(GPUJOB_SANITIZE)
    add_compile_options(
        "$<$<COMPILE_LANGUAGE:C>:-fsanitize=${GPUJOB_SANITIZE};-fno-sanitize-recover=all;-O1;-g1>")
    add_link_options(-fsanitize=${GPUJOB_SANITIZE})
    add_compile_definitions(GPUJOB_SANITIZED)
endif()
if(GPUJOB_FUZZ)
    add_compile_options($<$<COMPILE_LANGUAGE:C>:-fsanitize=fuzzer-no-link>)
endif()

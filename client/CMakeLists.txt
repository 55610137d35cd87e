# libgpujob: shared for other programs, static for gpuctl.
file(GLOB sources CONFIGURE_DEPENDS lib/*.c)
add_library(gpujob_objects OBJECT ${sources})
target_link_libraries(gpujob_objects PRIVATE protocol)

add_library(gpujob_static STATIC $<TARGET_OBJECTS:gpujob_objects>)
target_link_libraries(gpujob_static PUBLIC protocol Threads::Threads)

set(exports ${CMAKE_CURRENT_SOURCE_DIR}/lib/exports.map)
add_library(gpujob SHARED $<TARGET_OBJECTS:gpujob_objects>)
target_link_libraries(gpujob PRIVATE protocol Threads::Threads)
target_link_options(gpujob PRIVATE LINKER:--version-script=${exports})
target_include_directories(gpujob INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>)
set_target_properties(gpujob PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
                                        LINK_DEPENDS ${exports})

add_subdirectory(gpuctl)

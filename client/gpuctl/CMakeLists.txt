# gpuctl.
file(GLOB sources CONFIGURE_DEPENDS *.c monitor/*.c)
list(FILTER sources EXCLUDE REGEX "/main\\.c$")
add_library(gpuctl_commands STATIC ${sources})
target_link_libraries(gpuctl_commands PUBLIC protocol Threads::Threads $<TARGET_NAME_IF_EXISTS:gpujob_static>)

if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/formats/CMakeLists.txt)
    add_subdirectory(formats)
endif()

add_executable(gpuctl main.c)
target_link_libraries(gpuctl PRIVATE gpuctl_commands)
install(TARGETS gpuctl)

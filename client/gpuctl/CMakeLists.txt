# gpuctl, with its manual page and completions.
add_subdirectory(formats)

# A library, so that unit tests can link its parts.
file(GLOB sources CONFIGURE_DEPENDS connection.c base/*.c batch/*.c commands/*.c files/*.c monitor/*.c steps/*.c usage/*.c)
add_library(gpuctl_commands STATIC ${sources})
target_link_libraries(gpuctl_commands PUBLIC formats gpujob_static)

add_executable(gpuctl main.c)
target_link_libraries(gpuctl PRIVATE gpuctl_commands)
install(TARGETS gpuctl)
install(FILES gpuctl.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES completion/gpuctl.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME gpuctl)

# Debian's zsh looks for a package's completions in a folder of its own. CPack sets the prefix only now.
install(CODE "
    set(folder site-functions)
    if(EXISTS /etc/debian_version AND CMAKE_INSTALL_PREFIX STREQUAL /usr)
        set(folder vendor-completions)
    endif()
    cmake_path(APPEND CMAKE_INSTALL_PREFIX \"${CMAKE_INSTALL_DATADIR}\" zsh \${folder} OUTPUT_VARIABLE folder)
    file(INSTALL \"${CMAKE_CURRENT_SOURCE_DIR}/completion/_gpuctl\" DESTINATION \"\${folder}\")")

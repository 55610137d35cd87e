# Installs the service units and the settings file. It runs at install time, since units hold absolute paths
# and `cmake --install --prefix` may change them. install.cmake sets source and bindir.

cmake_path(ABSOLUTE_PATH CMAKE_INSTALL_PREFIX NORMALIZE OUTPUT_VARIABLE prefix)
if(NOT CMAKE_INSTALL_PREFIX)
    set(prefix "")
endif()
string(REGEX REPLACE "/$" "" prefix "${prefix}")
cmake_path(ABSOLUTE_PATH bindir BASE_DIRECTORY "${prefix}/")
if(prefix MATCHES "^(/usr|/usr/local)$")
    set(sysconfdir /etc)
else()
    set(sysconfdir "${prefix}/etc")
endif()

# A folder for each run, as an earlier `sudo make install` may own the last one.
execute_process(COMMAND mktemp -d OUTPUT_VARIABLE made OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
configure_file("${source}/systemd/user/gpujobd.service.in" "${made}/user/gpujobd.service" @ONLY)
configure_file("${source}/systemd/gpujobd.service.in" "${made}/system/gpujobd.service" @ONLY)
set(instance "@%i")
set(title " for GPU %i")
set(flags " --backend=cuda --device=%i --db=%S/gpujobd/jobs-%i.db")
configure_file("${source}/systemd/gpujobd.service.in" "${made}/system/gpujobd@.service" @ONLY)
file(INSTALL "${made}/system/gpujobd.service" "${made}/system/gpujobd@.service"
     DESTINATION "${prefix}/lib/systemd/system")
file(INSTALL "${made}/user/gpujobd.service" DESTINATION "${prefix}/lib/systemd/user")
file(REMOVE_RECURSE "${made}")

if(EXISTS "$ENV{DESTDIR}${sysconfdir}/gpujobd.conf")
    message(STATUS "Keeping: $ENV{DESTDIR}${sysconfdir}/gpujobd.conf")
else()
    file(INSTALL "${source}/conf/gpujobd.conf" DESTINATION "${sysconfdir}")
endif()

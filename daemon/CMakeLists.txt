# The daemon.

pkg_check_modules(INIH REQUIRED IMPORTED_TARGET inih)
add_library(settings STATIC settings.c)
target_link_libraries(settings PUBLIC protocol PRIVATE PkgConfig::INIH)

pkg_check_modules(LIBUV REQUIRED IMPORTED_TARGET GLOBAL libuv)
file(GLOB base_sources CONFIGURE_DEPENDS base/*.c)
add_library(base STATIC ${base_sources})
target_link_libraries(base PUBLIC protocol PkgConfig::LIBUV Threads::Threads)

pkg_check_modules(SQLITE REQUIRED IMPORTED_TARGET GLOBAL sqlite3)
file(GLOB metrics_sources CONFIGURE_DEPENDS metrics/*.c)
add_library(metrics STATIC ${metrics_sources})
target_link_libraries(metrics PUBLIC base PRIVATE PkgConfig::SQLITE ${CMAKE_DL_LIBS})

# All but main, so that tests and fuzzers can link it too.
file(GLOB sources CONFIGURE_DEPENDS device/*.c device/*.cu jobs/*.c rpc/*.c)
if(NOT GPUJOB_HAVE_CUDA)
    list(FILTER sources EXCLUDE REGEX "/device/cuda[^/]*$")
endif()
add_library(server STATIC ${sources} open_device.c restart.c server.c systemd.c)
target_link_libraries(server PUBLIC kernels metrics settings)

add_executable(gpujobd main.c)
target_link_libraries(gpujobd PRIVATE server)

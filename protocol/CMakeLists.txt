# Debian 12 names the package msgpack; later releases name it msgpack-c.
pkg_search_module(MSGPACK REQUIRED IMPORTED_TARGET GLOBAL msgpack-c msgpack)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(protocol STATIC ${sources})
target_link_libraries(protocol PUBLIC PkgConfig::MSGPACK m)

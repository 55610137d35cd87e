# Not through pkg-config: the folders in Debian 13's msgpack-c.pc are relative. Debian 12 names it msgpackc.
find_path(MSGPACK_INCLUDE_DIR msgpack/object.h REQUIRED)
find_library(MSGPACK_LIBRARY NAMES msgpack-c msgpackc REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(protocol STATIC ${sources})
target_include_directories(protocol SYSTEM PUBLIC ${MSGPACK_INCLUDE_DIR})
target_link_libraries(protocol PUBLIC ${MSGPACK_LIBRARY} m)

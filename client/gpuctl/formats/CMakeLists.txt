pkg_check_modules(CODECS REQUIRED IMPORTED_TARGET GLOBAL
                  libturbojpeg libpng libtiff-4>=4.5 libwebp libwebpmux libdeflate zlib minizip)
find_package(GIF 5.1 REQUIRED GLOBAL)

file(GLOB sources CONFIGURE_DEPENDS *.c text/*.c tiff/*.c)
add_library(formats STATIC ${sources})
target_link_libraries(formats PUBLIC protocol PRIVATE PkgConfig::CODECS GIF::GIF Threads::Threads)

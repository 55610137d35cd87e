pkg_check_modules(CODECS REQUIRED IMPORTED_TARGET GLOBAL
                  libturbojpeg libpng libtiff-4>=4.5 libwebp libwebpmux libdeflate)

file(GLOB sources CONFIGURE_DEPENDS *.c text/*.c)
add_library(formats STATIC ${sources})
target_link_libraries(formats PUBLIC protocol PRIVATE PkgConfig::CODECS Threads::Threads)

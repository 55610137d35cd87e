# The daemon.

pkg_check_modules(INIH REQUIRED IMPORTED_TARGET inih)
add_library(settings STATIC settings.c)
target_link_libraries(settings PUBLIC protocol PRIVATE PkgConfig::INIH)

pkg_check_modules(SQLITE REQUIRED IMPORTED_TARGET GLOBAL sqlite3)
file(GLOB metrics_sources CONFIGURE_DEPENDS metrics/*.c)
add_library(metrics STATIC ${metrics_sources})
target_link_libraries(metrics PUBLIC protocol PRIVATE PkgConfig::SQLITE Threads::Threads ${CMAKE_DL_LIBS})

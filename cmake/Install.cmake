# One layout serves `cmake --install` and the wheel, whose prefix is the Python environment:
#
#   bin/   hlod, hlod-worker, hloc, hlocache     The library looks for the daemon in ../bin.
#   lib/   libhlod.so.0, libhlod_gloo.so         The Python package looks for the library here.
if(SKBUILD)
  set(programs ${SKBUILD_SCRIPTS_DIR})
  set(libraries ${SKBUILD_DATA_DIR}/lib)
  set(headers ${SKBUILD_DATA_DIR}/include)
  set(site ${SKBUILD_PLATLIB_DIR})
  set(link NAMELINK_SKIP)  # A wheel holds no symbolic links.
else()
  set(programs bin)
  set(libraries lib)
  set(headers include)
  set(site lib/python3/dist-packages)
  install(DIRECTORY ${PROJECT_BINARY_DIR}/python/hlod-${PROJECT_VERSION}.dist-info
          DESTINATION ${site})
endif()

install(TARGETS hlod hlod-worker hloc hlocache DESTINATION ${programs})
install(TARGETS hlod_sdk EXPORT hlod LIBRARY DESTINATION ${libraries} ${link})
install(TARGETS hlod_gloo LIBRARY DESTINATION ${libraries})
install(FILES sdk/c/hlod.h DESTINATION ${headers})

# hlod/_paths.py lists the same folders.
set_target_properties(hlod_python PROPERTIES INSTALL_RPATH "$ORIGIN/../../..;$ORIGIN/../lib")
install(TARGETS hlod_python DESTINATION ${site}/hlod)
install(DIRECTORY sdk/python/ DESTINATION ${site}
        FILES_MATCHING PATTERN *.py PATTERN *.pyi PATTERN py.typed PATTERN __pycache__ EXCLUDE)

if(SKBUILD)
  return()
endif()

# For C and C++ users. Neither file names the prefix, so an installation may be moved.
include(CMakePackageConfigHelpers)
set_target_properties(hlod_sdk PROPERTIES EXPORT_NAME hlod)
target_include_directories(hlod_sdk INTERFACE $<INSTALL_INTERFACE:${headers}>)
write_basic_package_version_file(hlod-config-version.cmake COMPATIBILITY SameMinorVersion)
configure_file(cmake/hlod.pc.in hlod.pc @ONLY)
install(EXPORT hlod NAMESPACE hlod:: FILE hlod-config.cmake DESTINATION lib/cmake/hlod)
install(FILES ${PROJECT_BINARY_DIR}/hlod-config-version.cmake DESTINATION lib/cmake/hlod)
install(FILES ${PROJECT_BINARY_DIR}/hlod.pc DESTINATION lib/pkgconfig)

install(FILES deploy/completions/hlod.zsh DESTINATION share/zsh/vendor-completions RENAME _hlod)
foreach(program hlod hloc hlocache)
  install(FILES deploy/completions/hlod.bash
          DESTINATION share/bash-completion/completions RENAME ${program})
  install(FILES deploy/completions/hlod.fish
          DESTINATION share/fish/vendor_completions.d RENAME ${program}.fish)
endforeach()

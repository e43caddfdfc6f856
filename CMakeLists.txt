cmake_minimum_required(VERSION 3.25)
project(hlod VERSION 0.1.0 LANGUAGES C CXX)

include(cmake/Settings.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Sources.cmake)

foreach(folder support proto runtime compiler worker cache client daemon sdk)
  add_subdirectory(${folder})
endforeach()

if(HLOD_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

include(cmake/Layers.cmake)
include(cmake/Install.cmake)
include(cmake/Fuzzing.cmake)
include(cmake/Unity.cmake)

# Finds the libraries, after installing them unless that is turned off.
option(TILEC_INSTALL_DEPENDENCIES "Install the dependencies from conda-forge into a per-user cache" ON)
set(TILEC_DEPENDENCY_PREFIX "" CACHE PATH "Where the dependencies are, if they are not installed by this build")

if(TILEC_INSTALL_DEPENDENCIES)
  include(${CMAKE_CURRENT_LIST_DIR}/conda.cmake)
  set(environments ${PROJECT_SOURCE_DIR}/environment.yml)
  if(TILEC_TESTS)
    list(APPEND environments ${PROJECT_SOURCE_DIR}/tests/environment.yml)
  endif()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${environments})
  tilec_conda_prefix(TILEC_DEPENDENCY_PREFIX ${environments})
endif()
list(PREPEND CMAKE_PREFIX_PATH ${TILEC_DEPENDENCY_PREFIX})

find_package(cereal CONFIG REQUIRED)
find_package(CLI11 2 CONFIG REQUIRED)
find_package(dlpack CONFIG REQUIRED)
find_package(fmt 11 CONFIG REQUIRED)
find_package(nlohmann_json 3 CONFIG REQUIRED)
find_package(Threads REQUIRED)
# Boost's headers alone come with no CMake package.
find_path(TILEC_BOOST_INCLUDE boost/hash2/sha2.hpp REQUIRED)
find_path(TILEC_HIREDIS_INCLUDE hiredis/hiredis.h REQUIRED)
find_library(TILEC_HIREDIS libhiredis.so REQUIRED)

# Installs the licences of the libraries that are linked in. Whoever brings their own libraries brings those too.
function(tilec_install_licences destination)
  if(TILEC_INSTALL_DEPENDENCIES)
    set(linked antlr-cpp-runtime cereal cli11 dlpack fmt libboost-headers libhiredis nlohmann_json)
    list(TRANSFORM linked PREPEND ${TILEC_DEPENDENCY_PREFIX}/licences/)
    install(DIRECTORY ${linked} DESTINATION ${destination} ${ARGN})
  endif()
endfunction()

# Installs conda-forge packages into a per-user cache, without root.
# As a script, it prints the prefix:  cmake -DENVIRONMENT=environment.yml -P cmake/conda.cmake
cmake_minimum_required(VERSION 3.25)

function(tilec_find_conda cache)
  find_program(client NAMES micromamba mamba conda NO_CACHE)
  if(NOT client)
    set(client ${cache}/micromamba)
    file(DOWNLOAD https://github.com/mamba-org/micromamba-releases/releases/download/2.9.0-0/micromamba-linux-64
         ${client} TLS_VERIFY ON
         EXPECTED_HASH SHA256=366cd9cd8be14df1ab8ed50352a82111082a36686b2d389fdb79a92c3fafb3e3)
    file(CHMOD ${client} PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
  endif()
  return(PROPAGATE client)
endfunction()

function(tilec_read_packages environment)
  file(READ ${environment} content)
  string(REGEX REPLACE ".*\ndependencies:" "" content "${content}")
  string(REGEX REPLACE "#[^\n]*" "" content "${content}")
  string(REGEX MATCHALL "[a-z][^ \r\n]*" packages "${content}")
  return(PROPAGATE packages)
endfunction()

# A package's licence is left in the client's own cache, which may be emptied at any time.
function(tilec_keep_licences prefix)
  file(GLOB records ${prefix}/conda-meta/*.json)
  foreach(record IN LISTS records)
    file(READ ${record} record)
    string(JSON name GET "${record}" name)
    string(JSON unpacked GET "${record}" extracted_package_dir)
    file(GLOB licences ${unpacked}/info/licenses/*)
    file(COPY ${licences} DESTINATION ${prefix}/licences/${name})
  endforeach()
endfunction()

# Sets `result` to a prefix that holds the packages of all the environment files after it. The first file names the
# prefix and the others add to it, so that turning the tests on rebuilds nothing.
function(tilec_conda_prefix result first)
  set(cache $ENV{HOME}/.cache/tilec-dependencies)
  if(NOT "$ENV{XDG_CACHE_HOME}" STREQUAL "")
    set(cache $ENV{XDG_CACHE_HOME}/tilec-dependencies)
  endif()
  file(LOCK ${cache} DIRECTORY GUARD FUNCTION)

  set(wanted "")
  set(action create)
  foreach(environment ${first} ${ARGN})
    tilec_read_packages(${environment})
    list(APPEND wanted ${packages})
    string(SHA256 key "${wanted}")
    string(SUBSTRING ${key} 0 12 key)
    if(action STREQUAL create)
      set(prefix ${cache}/${key})
    endif()
    if(NOT EXISTS ${prefix}/ready-${key})
      if(action STREQUAL create)
        file(REMOVE_RECURSE ${prefix})  # what an interrupted installation left
      endif()
      list(JOIN packages " " names)
      message(NOTICE "Installing into ${prefix}: ${names}")
      tilec_find_conda(${cache})
      execute_process(COMMAND ${client} ${action} --yes --quiet --prefix ${prefix} --override-channels
                              --channel conda-forge ${wanted}
                      RESULT_VARIABLE status OUTPUT_VARIABLE log ERROR_VARIABLE log)
      if(NOT status EQUAL 0)
        message(FATAL_ERROR "${log}\n${client} could not install the packages of ${environment}. To use your own, "
                            "pass -DTILEC_INSTALL_DEPENDENCIES=OFF -DTILEC_DEPENDENCY_PREFIX=<where they are>.")
      endif()
      tilec_keep_licences(${prefix})
      file(TOUCH ${prefix}/ready-${key})
    endif()
    set(action install)
  endforeach()
  set(${result} ${prefix} PARENT_SCOPE)
endfunction()

if(CMAKE_SCRIPT_MODE_FILE)
  tilec_conda_prefix(prefix ${ENVIRONMENT})
  execute_process(COMMAND ${CMAKE_COMMAND} -E echo ${prefix})
endif()

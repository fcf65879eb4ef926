# What other projects see, whether they include this one or find it installed: the library tilec::tilec, the program
# tilec::program and the function tilec_add_library.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
include(${CMAKE_CURRENT_LIST_DIR}/package/tilec-add-library.cmake)

# All that it is made from is inside it, and only the public header's names show. It shares its caller's C++ library,
# since strings and exceptions pass between the two.
set(exports ${CMAKE_CURRENT_LIST_DIR}/exports.map)
add_library(tilec_library SHARED $<TARGET_OBJECTS:tilec_jit>)
target_link_libraries(tilec_library PRIVATE tilec_jit)
target_compile_features(tilec_library INTERFACE cxx_std_17)
target_sources(tilec_library INTERFACE FILE_SET HEADERS BASE_DIRS runtime/include FILES runtime/include/tilec/tilec.h)
set_target_properties(tilec_library PROPERTIES
  OUTPUT_NAME tilec EXPORT_NAME tilec SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  LINK_DEPENDS ${exports})
set_property(TARGET tilec_library PROPERTY LINK_OPTIONS ${tilec_sanitizing}
             "LINKER:--gc-sections,--build-id,--no-undefined;-Xlinker;--version-script=${exports}")
set_target_properties(tilec PROPERTIES EXPORT_NAME program)
add_library(tilec::tilec ALIAS tilec_library)
add_executable(tilec::program ALIAS tilec)

if(NOT PROJECT_IS_TOP_LEVEL)
  # For a project that installs programs which link tilec::tilec.
  install(TARGETS tilec_library LIBRARY COMPONENT tilec NAMELINK_SKIP)
  tilec_install_licences(${CMAKE_INSTALL_DATADIR}/tilec/licences COMPONENT tilec)
  return()
endif()

install(TARGETS tilec tilec_library EXPORT tilec-targets FILE_SET HEADERS)
set(destination ${CMAKE_INSTALL_LIBDIR}/cmake/tilec)
install(EXPORT tilec-targets NAMESPACE tilec:: DESTINATION ${destination})
install(DIRECTORY cmake/package/ DESTINATION ${destination})
write_basic_package_version_file(tilec-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/tilec-config-version.cmake DESTINATION ${destination})
install(DIRECTORY docs samples DESTINATION ${CMAKE_INSTALL_DATADIR}/tilec)
install(FILES README.md CHANGELOG.md DESTINATION ${CMAKE_INSTALL_DATADIR}/tilec)
tilec_install_licences(${CMAKE_INSTALL_DATADIR}/tilec/licences)

set(CPACK_GENERATOR TGZ)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_FILE_NAME tilec-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
include(CPack)

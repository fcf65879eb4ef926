#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include <doctest/doctest.h>

#include <cstdlib>

namespace {

/// However a test program is started, it keeps out of the user's own caches. This runs before any test's statics.
__attribute__((constructor(101))) void use_own_cache() {
  setenv("TILEC_CACHE_DIR", TILEC_TEST_CACHE, 1);
  for (const char* name : {"TILEC_CACHE_URL", "TILEC_CACHE_SIZE", "TILEC_LOG"}) unsetenv(name);
}

}  // namespace

#define CATCH_CONFIG_RUNNER
#include <unistd.h>

#include <cstring>

#include "tests/catch.h"

namespace {

/// As tests/e2e/tools/no_cloud.py does.
void keep_away_from_clouds() {
  for (size_t i = 0; environ[i];) {
    const std::string name(environ[i], std::strcspn(environ[i], "="));
    i = name.starts_with("AWS_") && ::unsetenv(name.c_str()) == 0 ? 0 : i + 1;
  }
  ::setenv("AWS_EC2_METADATA_DISABLED", "true", 1);
  ::setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", "http://127.0.0.1:1", 1);
  ::setenv("AWS_ENDPOINT_URL_STS", "http://127.0.0.1:1", 1);
}

}  // namespace

int main(int argc, char** argv) {
  keep_away_from_clouds();
  return Catch::Session().run(argc, argv);
}

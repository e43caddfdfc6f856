#include "proto/endpoint.h"

#include "support/files.h"
#include "tests/catch.h"
#include "tests/scratch.h"

namespace hlod {
namespace {

using testing::Scratch;

TEST_CASE("an endpoint is the same with or without a scheme") {
  const std::string text = GENERATE("@a/b", "unix:@a/b", "unix-abstract:a/b");
  CHECK(Endpoint::parse(text).text() == "@a/b");
}

TEST_CASE("anything else is shown what an endpoint is") {
  const std::string text = GENERATE(as<std::string>(), "", "@", "name", "grpc://host:1", "@a\nb",
                                    "@" + std::string(108, 'x'));
  CHECK_THROWS_WITH(Endpoint::parse(text), ContainsSubstring("write @NAME"));
}

TEST_CASE("the private endpoint follows the build and the settings") {
  const Scratch folder;
  const auto name = [&](const char* cache, const char* remote = "") {
    return Endpoint::private_for(folder / "hlod", cache, remote).text();
  };
  write_file_atomically(folder / "hlod", "1");
  write_file_atomically(folder / "hlod-worker", "1");
  const std::string first = name("/a");
  CHECK(name("/a/") == first);
  CHECK(name("/b/../a") == first);
  CHECK(name("/b") != first);
  CHECK(name("") != first);
  CHECK(name("/a", "file:///r") != first);
  write_file_atomically(folder / GENERATE("hlod", "hlod-worker"), "2");
  CHECK(name("/a") != first);
}

}  // namespace
}  // namespace hlod

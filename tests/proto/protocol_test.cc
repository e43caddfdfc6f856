#include "proto/protocol.h"

#include "tests/catch.h"
#include "tests/scratch.h"

namespace hlod::protocol {
namespace {

using testing::fault_of;

TEST_CASE("a fault survives the wire") {
  const Fault fault =
      GENERATE(Fault::refused, Fault::usage, Fault::environment, Fault::cancelled, Fault::internal);
  v1::Failure received;
  REQUIRE(received.ParseFromString(failure_from(Error(fault, "at \xff")).SerializeAsString()));
  CHECK(fault_of([&] { raise(received); }) == fault);
  CHECK(received.message() == "at \\xff");
  CHECK_THROWS_AS(raise(failure_from(Unavailable("later"))), Unavailable);
}

TEST_CASE("a field sent on its own completes its message") {
  const std::string module(GENERATE(0, 127, 128, 70'000), 'm');
  v1::CompileRequest request;
  request.set_level("eager");
  const std::string head =
      serialize_up_to_field(request, v1::CompileRequest::kModuleFieldNumber, module.size());
  v1::CompileRequest received;
  REQUIRE(received.ParseFromString(head + module));
  CHECK(received.level() == "eager");
  CHECK(received.module() == module);
}

TEST_CASE("a request is parsed in place just as protobuf would parse it, wherever it is cut") {
  v1::CompileRequest first, second;
  first.set_module("replaced by the second");
  first.set_level("eager");
  second.set_module(std::string(200, 'm'));
  second.add_flags("--flag");
  const std::string whole = first.SerializeAsString() + second.SerializeAsString();
  for (size_t size = 0; size <= whole.size(); ++size) {
    CAPTURE(size);
    const std::string bytes = whole.substr(0, size);
    if (v1::CompileRequest expected; expected.ParseFromString(bytes)) {
      CHECK(parse_compile_request(bytes).SerializeAsString() == expected.SerializeAsString());
    } else {
      CHECK(fault_of([&] { parse_compile_request(bytes); }) == Fault::usage);
    }
  }
}

}  // namespace
}  // namespace hlod::protocol

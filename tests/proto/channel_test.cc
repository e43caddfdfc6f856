#include "proto/channel.h"

#include <sys/socket.h>

#include <thread>

#include "tests/catch.h"

namespace hlod {
namespace {

TEST_CASE("frames of any size arrive whole, and then the end is seen") {
  auto [near, far] = worker_sockets();
  const std::string head(GENERATE(4, 3'000'000), 'h');
  const std::string body(GENERATE(0, 1, 5'000'000), 'b');
  const std::jthread sender([&, socket = std::move(far)]() mutable {
    Channel channel(std::move(socket));
    channel.send(Frame::done, head, body);
    channel.send(Frame::drop);
  });
  Channel channel(std::move(near));
  const Frame frame = channel.receive();
  CHECK(frame.kind == Frame::done);
  CHECK((frame.head == head));
  CHECK((frame.body == body));
  CHECK(channel.receive().kind == Frame::drop);
  CHECK_THROWS_AS(channel.receive(), Channel::Closed);
}

TEST_CASE("a receive that is given up at any byte can be carried on") {
  auto [tap, source] = worker_sockets();
  Channel(std::move(source)).send(Frame::key, "head", "body");
  auto [near, far] = worker_sockets();
  Channel channel(std::move(near), std::chrono::microseconds(1));
  const auto give_up_once_drained = [&channel] {
    if (char byte = 0; ::recv(channel.socket().get(), &byte, 1, MSG_PEEK | MSG_DONTWAIT) < 0)
      throw std::runtime_error("enough");
  };
  for (char byte = 0; ::read(tap.get(), &byte, 1) == 1;) {
    CHECK_THROWS_AS(channel.receive(give_up_once_drained), std::runtime_error);
    REQUIRE(::write(far.get(), &byte, 1) == 1);
  }
  const Frame frame = channel.receive();
  CHECK(frame.head + frame.body == "headbody");
}

TEST_CASE("an HTTP server's answer to the preface is not taken for a frame") {
  auto [near, far] = worker_sockets();
  const std::string_view answer = "HTTP/1.1 400 Bad Request\r\n\r\n";
  REQUIRE(::write(far.get(), answer.data(), answer.size()) == std::ssize(answer));
  CHECK_THROWS_AS(Channel(std::move(near)).peek(), Channel::Closed);
}

}  // namespace
}  // namespace hlod

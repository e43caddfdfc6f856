#include <fcntl.h>
#include <sys/wait.h>

#include "support/descriptor.h"
#include "support/files.h"
#include "support/process/spawn.h"
#include "support/sha256.h"
#include "support/text.h"
#include "tests/catch.h"
#include "tests/scratch.h"

namespace hlod {
namespace {

namespace fs = std::filesystem;
using testing::fault_of;
using testing::Scratch;

TEST_CASE("sha256_hex gives the standard's digests") {
  CHECK(sha256_hex("") == "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855");
  CHECK(sha256_hex("abc") == "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

TEST_CASE("fields that differ only in their framing hash apart") {
  const std::string digest = Sha256().field("a", "bc").hex();
  CHECK(Sha256().field("a", "bc").hex() == digest);
  CHECK(Sha256().field("ab", "c").hex() != digest);
  CHECK(Sha256().field("a", "b").field("", "c").hex() != digest);
  CHECK(Sha256().field("a", 0).hex() != Sha256().field("a", "").hex());
}

TEST_CASE("a file reads back as it was written, and no temporary file is left") {
  const Scratch folder;
  const std::string bytes(GENERATE(0, 1, 4095, 4096, 100'000), '\0');
  write_file_atomically(folder / "file", "older and of another length");
  write_file_atomically(folder / "file", bytes);
  CHECK(read_file(folder / "file") == bytes);
  CHECK(std::distance(fs::directory_iterator(folder.path()), {}) == 1);
}

TEST_CASE("writing keeps a link, a mode and a device as they are") {
  const Scratch folder;
  write_file_atomically(folder / "file", "old");
  fs::permissions(folder / "file", fs::perms::owner_all);
  fs::create_symlink("file", folder / "link");
  write_file_atomically(folder / "link", "new");
  CHECK(fs::is_symlink(folder / "link"));
  CHECK(read_file(folder / "file") == "new");
  CHECK(fs::status(folder / "file").permissions() == fs::perms::owner_all);
  fs::create_symlink("not-yet", folder / "dangling");
  write_file_atomically(folder / "dangling", "first");
  CHECK(read_file(folder / "not-yet") == "first");
  CHECK_THROWS_WITH(write_file_atomically("/dev/full", "x"), ContainsSubstring("No space left"));
}

TEST_CASE("a wrong path is named") {
  const Scratch folder;
  CHECK_THROWS_WITH(read_file(folder / "absent"), ContainsSubstring("absent: No such file"));
  CHECK(fault_of([&] { read_file(folder.path()); }) == Fault::refused);
  CHECK_THROWS_WITH(write_file_atomically(folder / "a/b", ""), ContainsSubstring("a/b: No such"));
}

TEST_CASE("as_utf8 escapes only what is not UTF-8") {
  const auto [bytes, text] = GENERATE(table<std::string, std::string>({
      {"a é € 😀", "a é € 😀"},
      {"\xff!", "\\xff!"},
      {"\xe2\x82", "\\xe2\\x82"},                    // Cut off.
      {"\xc0\xaf", "\\xc0\\xaf"},                    // Overlong.
      {"\xed\xa0\x80", "\\xed\\xa0\\x80"},           // A surrogate.
      {"\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80"},  // Past the last code point.
  }));
  CHECK(as_utf8(bytes) == text);
}

TEST_CASE("a child gets only the descriptors and variables that it is given") {
  const Scratch folder;
  const Descriptor output(::open((folder / "out").c_str(), O_WRONLY | O_CREAT, 0600));
  const pid_t pid = spawn({.program = "/bin/sh",
                           .arguments = {"sh", "-c", "pwd -P; echo $HOME; ls /proc/$$/fd"},
                           .environment = {"HOME=elsewhere"},
                           .descriptors = {kDevNull, output.get(), kDevNull}});
  REQUIRE(::waitpid(pid, nullptr, 0) == pid);
  CHECK(read_file(folder / "out") == "/\nelsewhere\n0\n1\n2\n");
  CHECK_THROWS_WITH(spawn({.program = folder / "absent", .arguments = {"absent"}}),
                    ContainsSubstring("absent: No such file"));
}

}  // namespace
}  // namespace hlod

#include "cache/remote/remote.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <csignal>
#include <cstring>
#include <random>

#include "cache/remote/backends/aws/credentials.h"
#include "cache/remote/object.h"
#include "cache/remote/watchdog.h"
#include "support/descriptor.h"
#include "support/files.h"
#include "tests/catch.h"
#include "tests/scratch.h"

namespace hlod::cache::remote {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using testing::Scratch;

SharedArtifact artifact_of(const std::string& key, std::string bytes = std::string(500, 'x')) {
  return std::make_shared<Artifact>(Summary{key, "2", "cpu:avx2", 2, 3, 4, 5, 6}, std::move(bytes));
}

std::string noise(size_t size) {
  std::string bytes(size, '\0');
  std::ranges::generate(bytes, std::mt19937(size));
  return bytes;
}

void ignore(std::string_view /*warning*/) {}

void eventually(const std::function<bool()>& condition) {
  const auto deadline = Clock::now() + 60s;
  while (!condition() && Clock::now() < deadline) std::this_thread::sleep_for(5ms);
  REQUIRE(condition());
}

/// Makes others' attempts to open a file block in the kernel, as on a hung mount.
Descriptor hang(const fs::path& path) {
  std::signal(SIGIO, SIG_IGN);
  Descriptor file(::open(path.c_str(), O_RDWR | O_CLOEXEC));
  return ::fcntl(file.get(), F_SETLEASE, F_WRLCK) == 0 ? std::move(file) : Descriptor();
}

TEST_CASE("an object gives back its artifact, and is compressed where that pays") {
  const Keys none({});
  for (const std::string& bytes : {std::string(), std::string("\n\n"), noise(3000)}) {
    const SharedArtifact artifact = artifact_of("abc", bytes);
    CHECK(pack(*artifact, none).ends_with(bytes));
    CHECK(unpack(pack(*artifact, none), "abc", none) == *artifact);
  }
  const SharedArtifact plain = artifact_of("abc", std::string(1 << 20, 'x'));
  CHECK(pack(*plain, none).size() < 1000);
  CHECK(unpack(pack(*plain, none), "abc", none) == *plain);
}

TEST_CASE("no object passes if it is cut, extended, changed in one bit or misplaced") {
  const Keys none({});
  const std::string bytes = GENERATE(noise(100), std::string(500, 'x'));
  const std::string object = pack(*artifact_of("abc", bytes), none);
  for (size_t at = 0; at < object.size(); ++at) {
    CAPTURE(at);
    CHECK_THROWS_AS(unpack(object.substr(0, at), "abc", none), RemoteError);
    for (int bit = 0; bit < 8; ++bit) {
      std::string changed = object;
      changed[at] = static_cast<char>(changed[at] ^ (1 << bit));
      CHECK_THROWS_AS(unpack(changed, "abc", none), RemoteError);
    }
  }
  CHECK_THROWS_AS(unpack(object + "\n", "abc", none), RemoteError);
  CHECK_THROWS_WITH(unpack(object, "abd", none), "it belongs to another key");
}

TEST_CASE("a URL is shown without its secrets") {
  auto [url, address] = GENERATE(table<std::string, std::string>({
      {"https://me:SECRET@host:8443/a//b/?token=SECRET&", "https://host:8443/a/b"},
      {" HTTP://[::1]:80\r\n", "http://[::1]:80"},
      {"http://me:SEC@RET@host", "http://host"},
      {"s3://bucket/team%3Dml/a+b?endpoint=http://host:9000", "s3://bucket/team%3Dml/a%2Bb"},
      {"file:///home/me@work/my cache/", "file:///home/me%40work/my%20cache"},
      {"file://localhost/mnt", "file:///mnt"},
  }));
  CHECK(Settings::parse(url).address() == address);
}

TEST_CASE("a mistyped URL is explained, and its secrets are not repeated") {
  auto [url, shown, problem] = GENERATE(table<std::string, std::string, std::string>({
      {"htp://host/cache?token=SECRET", "htp://host/cache...", "must start with s3://"},
      {"/mnt/cache", "/mnt/cache", "must start with"},
      {"SECRET", "...", "must start with"},
      {"me:SECRET@host", "...", "must start with"},
      {"http:/me:SECRET@host", "...", "must start with"},
      {"http://me:SECRET/cache", "http://...", "no valid host"},
      {"http://me:12/SECRET@host", "http://...", "in a password"},
      {"http://me:12?SECRET@host", "http://...", "in a password"},
      {"http://me:12#SECRET@host", "http://...", "%23"},
      {"http://host/a&token=SECRET", "http://host/a...", "options follow a ?"},
      {"http://host/a/token=SECRET", "http://host/a/token...", "options follow a ?"},
      {"http://host/a SECRET", "http://host/a...", "options follow a ?"},
      {"http://host?SECRET", "http://host...", "option 1 of the URL is unknown"},
      {"http://host?mode=read-only?token=SECRET", "http://host...", "joined by &"},
      {"http://host?token=SECRET%0d%0aX:y", "http://host...", "control character"},
      {"http://host?token=SECRET%", "http://host...", "%25"},
      {"http://host?token-file=SECRET", "http://host...", "token-file takes an absolute path"},
      {"http://host:99999", "http://...", "no valid host"},
      {"s3://ID:SECRET@bucket", "s3://...", "only a bucket's name"},
      {"s3://", "s3://", "only a bucket's name"},
      {"s3://bucket?token=SECRET", "s3://bucket...", "s3:// takes mode="},
      {"file://mnt/cache", "file://mnt/cache", "three slashes"},
      {"file:///mnt?timeout=1&trsut=/k", "file:///mnt...", "option 2 of the URL is unknown"},
      {"file:///mnt?trust=", "file:///mnt...", "trust needs a value"},
      {"file:///mnt?mode=readonly", "file:///mnt...", "mode is read-only or read-write"},
      {"file:///mnt?timeout=nan", "file:///mnt...", "timeout takes seconds"},
  }));
  CAPTURE(url);
  REQUIRE_THROWS_AS(Settings::parse(url), RemoteError);  // So nothing is contacted.
  std::string warning;
  Remote remote(url, [&](std::string_view text) { warning += text; });
  CHECK(remote.state().url == shown);
  CHECK_THAT(remote.state().problem, ContainsSubstring(problem));
  CHECK_THAT(warning, ContainsSubstring(problem) && !ContainsSubstring("SECRET"));
  remote.upload(artifact_of("abc"));
  CHECK(remote.fetch("abc", {}) == nullptr);
}

TEST_CASE("S3's settings come from the URL, the variables and the files, in that order") {
  const Scratch home;
  ::setenv("HOME", home.path().c_str(), 1);
  const auto find = [](const std::string& options = "") {
    const AwsProfile profile(Settings::parse("s3://bucket?" + options));
    HttpClient http;
    Progress progress;
    const AwsCredentials found = AwsCredentialCache().get(profile, http, progress);
    return fmt::format("{},{},{},{},{}", found.key_id, found.secret, found.session_token,
                       profile.region, profile.s3_endpoint);
  };
  CHECK(find() == ",,,us-east-1,");

  fs::create_directory(home / ".aws");
  write_file_atomically(home / ".aws/credentials",
                        "\xef\xbb\xbf# keys\r\n[default]\r\n\r\nAWS_ACCESS_KEY_ID=a\r\n"
                        "aws_secret_access_key = b/+= ; mine\r\n[ci]\naws_access_key_id = c\n"
                        "aws_secret_access_key = d\naws_session_token = e==");
  write_file_atomically(
      home / ".aws/config",
      "[default]\nregion = eu-west-1\ns3 =\n  region = no\n"
      "[profile ci]\nservices = own\nendpoint_url = http://any\n"
      "[services own]\nsts =\n  endpoint_url = http://sts\n"
      "s3 =\n  endpoint_url = http://own:9000/\n[profile sso]\nsso_session = x\n");
  CHECK(find() == "a,b/+=,,eu-west-1,");
  CHECK(find("profile=ci") == "c,d,e==,us-east-1,http://own:9000");
  CHECK_THROWS_WITH(find("profile=cj"), ContainsSubstring("\"cj\" is in neither"));
  CHECK_THROWS_WITH(find("profile=sso"), ContainsSubstring("uses sso_session"));
  CHECK_THROWS_WITH(find("endpoint=own:9000"), ContainsSubstring("must be http://HOST"));
  CHECK_THROWS_WITH(find("region=a.b/"), ContainsSubstring("region must be a name"));

  ::setenv("AWS_ACCESS_KEY_ID", "f", 1);
  CHECK_THROWS_WITH(find(), ContainsSubstring("lack their secret access key"));
  ::setenv("AWS_SECRET_ACCESS_KEY", "g", 1);
  ::setenv("AWS_REGION", "r", 1);
  ::setenv("AWS_ENDPOINT_URL", "http://all", 1);
  CHECK(find() == "f,g,,r,http://all");
  ::setenv("AWS_ENDPOINT_URL_S3", "http://s3", 1);
  CHECK(find() == "f,g,,r,http://s3");
  CHECK(find("profile=ci&region=q&endpoint=https://url") == "c,d,e==,q,https://url");

  write_file_atomically(home / ".aws/credentials", "[default]\n\nSECRET\n");
  CHECK_THROWS_WITH(find(), ContainsSubstring("credentials:3:") && !ContainsSubstring("SECRET"));
}

TEST_CASE("a shared folder's entries follow the umask, except for the folder's own group") {
  // A top of 0 is one that the first upload makes.
  const auto [mask, given, top, subfolder, entry] = GENERATE(table<int, int, int, int, int>({
      {0077, 0, 0700, 0700, 0600},
      {0027, 0, 0750, 0750, 0640},
      {0022, 0, 0755, 0755, 0644},
      {0077, 0755, 0755, 0700, 0600},
      {0022, 0700, 0700, 0700, 0600},
      {0022, 02775, 02775, 02775, 0644},
      {0077, 02775, 02775, 02770, 0640},
      {0022, 02770, 02770, 02770, 0640},
      {0022, 01777, 01777, 01777, 0644},
      {0077, 01777, 01777, 01700, 0600},
  }));
  CAPTURE(mask, given);
  const Scratch scratch;
  const fs::path folder = scratch / "remote";
  if (given != 0) {
    fs::create_directory(folder);
    fs::permissions(folder, fs::perms(given));
  }
  const mode_t before = ::umask(mask);
  Remote("file://" + folder.string(), ignore).upload(artifact_of("abc"));
  CHECK(::umask(before) == mask);
  CHECK(fs::status(folder).permissions() == fs::perms(top));
  CHECK(fs::status(folder / "ab").permissions() == fs::perms(subfolder));
  CHECK(fs::status(folder / "ab/abc.v1").permissions() == fs::perms(entry));
}

TEST_CASE("a link, a pipe or a huge file in a folder is rejected and replaced") {
  const Scratch folder;
  fs::create_directory(folder / "ab");
  write_file_atomically(folder / "other", "mine");
  fs::create_symlink(folder / "other", folder / "ab/ab1.v1");
  REQUIRE(::mkfifo((folder / "ab/ab2.v1").c_str(), 0600) == 0);
  write_file_atomically(folder / "ab/ab3.v1", "");
  fs::resize_file(folder / "ab/ab3.v1", 2 * kMostArtifactBytes);

  Remote remote("file://" + folder.path().string(), ignore);
  for (const char* key : {"ab1", "ab2", "ab3"}) {
    CHECK(remote.fetch(key, {}) == nullptr);
    remote.upload(artifact_of(key));
    eventually([&] { return remote.state().pending_uploads == 0; });
    CHECK(remote.fetch(key, {}) != nullptr);
  }
  CHECK(remote.state().rejected == 3);
  CHECK(read_file(folder / "other") == "mine");
}

TEST_CASE("a hung mount holds up neither a fetch nor a stop") {
  const Scratch folder;
  const std::string url = "file://" + folder.path().string();
  Remote(url, ignore).upload(artifact_of("abc"));
  Descriptor lease = hang(folder / "ab/abc.v1");
  if (!lease) {
    WARN("this file system has no leases");
    return;
  }
  SECTION("a tick ends the wait, which is not the remote's fault") {
    Remote remote(url, ignore);
    CHECK_THROWS_AS(remote.fetch("abc", [] { fail(Fault::cancelled, "gone"); }), Error);
    CHECK(remote.state().errors == 0);
  }
  SECTION("it serves again once the mount is back") {
    Remote remote(url + "?timeout=0.2", ignore);
    CHECK(remote.fetch("abc", {}) == nullptr);
    lease = {};
    eventually([&] { return remote.fetch("abc", {}) != nullptr; });
  }
}

TEST_CASE("the queue of uploads is bounded, and a stop gives up on a hung remote") {
  const Scratch folder;
  write_file_atomically(folder / "key", "");
  const Descriptor lease = hang(folder / "key");
  if (!lease) return;
  std::vector<std::string> warnings;
  std::mutex mutex;
  {
    Remote remote(
        fmt::format("file://{0}?sign-key={0}/key&flush-timeout=0.1", folder.path().c_str()),
        [&](std::string_view text) {
          const std::lock_guard lock(mutex);
          warnings.emplace_back(text);
        });
    for (int i = 0; i < 10'003; ++i) remote.upload(artifact_of("abc"));
    CHECK(remote.state().dropped_uploads == 3);
  }
  CHECK_THAT(warnings.back(), ContainsSubstring("stopping with 10000 uploads unsent"));
}

TEST_CASE("a transfer that only trickles is given up") {
  const auto trickle = [](Progress& progress) -> int {
    for (uint64_t bytes = 0;; std::this_thread::sleep_for(1ms)) progress.moved(++bytes);
  };
  CHECK_THROWS_AS(Watchdog().run(100ms, {}, trickle), RemoteError);
}

}  // namespace
}  // namespace hlod::cache::remote

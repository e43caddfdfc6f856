#include "compiler/read/hlo_text/annotation_syntax.h"

namespace hlod::hlo {
namespace {

constexpr std::pair<std::string_view, Sharding::Kind> kShardingWords[] = {
    {"replicated", Sharding::Kind::replicated}, {"manual", Sharding::Kind::manual},
    {"unknown", Sharding::Kind::unknown},       {"maximal", Sharding::Kind::one_device},
    {"unreduced", Sharding::Kind::unreduced},
};

Sharding::Kind parse_sharding_kind(Scanner& scanner) {
  for (const auto& [word, kind] : kShardingWords) {
    if (scanner.eat_keyword(word)) return kind;
  }
  scanner.expected("a kind of sharding");
}

Ints parse_integers_between(Scanner& scanner, char open, char close) {
  Ints values;
  scanner.expect(open);
  scanner.items_until(close, [&] { values.push_back(scanner.integer()); });
  return values;
}

/// Parses what follows "devices=": "[2,2]0,1,2,3" or "[2,2]<=[2,2]T(1,0)", and any subgroups.
Sharding parse_tiled_sharding(Scanner& scanner) {
  const Ints tiles = parse_integers_between(scanner, '[', ']');
  Ints devices;
  if (scanner.eat("<=")) {
    const Ints dims = parse_integers_between(scanner, '[', ']');
    devices = transposed_iota(
        dims, scanner.eat('T') ? parse_integers_between(scanner, '(', ')') : Ints());
  } else {
    do {
      devices.push_back(scanner.integer());
    } while (scanner.eat(','));
  }
  std::vector<Sharding::Kind> subgroups;
  if (scanner.eat_keyword("last_tile_dim_replicate")) {
    subgroups.push_back(Sharding::Kind::replicated);
  } else if (scanner.eat("last_tile_dims={")) {
    scanner.items_until('}', [&] { subgroups.push_back(parse_sharding_kind(scanner)); });
  }
  return Sharding::from_tiles(tiles, std::move(devices), subgroups);
}

/// Parses one array's sharding, after its opening brace.
Sharding parse_sharding(Scanner& scanner) {
  Sharding sharding = scanner.eat("devices=") ? parse_tiled_sharding(scanner)
                                              : Sharding{parse_sharding_kind(scanner)};
  if (scanner.eat("device=")) sharding.device = scanner.integer();
  if (scanner.eat_keyword("shard_as") || scanner.eat_keyword("shard_like")) {
    sharding.group = scanner.integer();
  }
  if (scanner.eat("metadata=")) scanner.skip_value();
  scanner.expect('}');
  return sharding;
}

std::string without_backslashes(std::string_view text) {
  std::string plain;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\\' && i + 1 < text.size()) ++i;
    plain += text[i];
  }
  return plain;
}

}  // namespace

Shardings parse_shardings(std::string_view text) {
  Scanner scanner(text);
  scanner.expect('{');
  if (scanner.peek() != '{' && scanner.peek() != '}') return {parse_sharding(scanner)};
  Shardings members;
  scanner.items_until('}', [&] {
    scanner.expect('{');
    members.push_back(parse_sharding(scanner));
  });
  return members;
}

FrontendAttributes parse_frontend_attributes(std::string_view text) {
  FrontendAttributes attributes;
  Scanner scanner(text);
  scanner.expect('{');
  scanner.items_until('}', [&] {
    std::string& value = attributes[std::string(scanner.name("a frontend attribute"))];
    scanner.expect('=');
    if (scanner.peek() == '"') {
      value = without_backslashes(scanner.string());
    } else {
      value = scanner.skip_value();
    }
  });
  return attributes;
}

std::vector<Donation> parse_donations(Scanner& scanner) {
  std::vector<Donation> donations;
  scanner.expect('{');
  scanner.items_until('}', [&] {
    // An alias begins with the result that reuses the parameter. hlod chooses that for itself.
    if (scanner.peek() == '{') {
      scanner.integer_list();
      scanner.expect(':');
    }
    const bool has_path = scanner.eat('(');
    Donation& donation = donations.emplace_back(Donation{scanner.integer()});
    if (!has_path) return;
    scanner.expect(',');
    donation.path = scanner.integer_list();
    scanner.skip_to_closing_bracket();
  });
  return donations;
}

}  // namespace hlod::hlo

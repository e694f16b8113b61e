#include "base/json.h"

#include <nlohmann/json.hpp>
#include <set>

#include "formats/records/dataset_files.h"
#include "formats/records/tables.h"
#include "formats/records/tables/text_table.h"

namespace brume {
namespace tables {
namespace {

constexpr std::string_view kSpaces = " \t\r\n";
constexpr Index kMostRowsExamined = 10'000;  // for a column, since a row may leave out what it lacks
constexpr std::size_t kMostKeysListed = 1000;

// Finds the end of the value that it is shown first. It also ends one that is damaged, where the next seems
// to start.
class ValueScanner {
 public:
  std::size_t operator()(std::string_view units) {
    for (std::size_t at = 0; at < units.size(); ++at) {
      const char unit = units[at];
      if (in_string_) {
        in_string_ = unit != '\n' && (escaped_ || unit != '"');
        escaped_ = !escaped_ && unit == '\\';
        continue;
      }
      if (kSpaces.contains(unit)) continue;
      const bool starts_next = unit == '{' && depth_ <= 1 && previous_ != ':';
      if (previous_ != 0 && (starts_next || (depth_ == 0 && (unit == ',' || unit == ']')))) return at;
      previous_ = unit == 0 ? ' ' : unit;
      in_string_ = unit == '"';
      if (unit == '{' || unit == '[') ++depth_;
      if ((unit == '}' || unit == ']') && --depth_ <= 0) return at + 1;
    }
    return std::string_view::npos;
  }

 private:
  Index depth_ = 0;
  char previous_ = 0;
  bool in_string_ = false;
  bool escaped_ = false;
};

enum class Arrangement : std::uint8_t {
  Lines,
  Array,
  Objects,  // one after another, each over several lines
};

Arrangement arrangement_of(std::string_view start) {
  start.remove_prefix(std::min(start.find_first_not_of(kSpaces), start.size()));
  if (start.starts_with('[')) return Arrangement::Array;
  return trimmed(start.substr(0, start.find_first_of("\r\n"))) == "{" ? Arrangement::Objects
                                                                      : Arrangement::Lines;
}

std::vector<std::string> keys_of(const Json& object) {
  std::vector<std::string> keys;
  for (const auto& item : object.items()) keys.push_back(item.key());
  return keys;
}

[[noreturn]] void not_text(const std::string& key, const Json& value) {
  fail<InputError>("Its \"{}\" must be text, not {:.60}.", key, value.dump(-1, ' ', true));
}

std::optional<std::string> text_of(const std::string& key, const Json& value) {
  if (value.is_structured()) not_text(key, value);
  if (value.is_null()) return std::nullopt;
  return value.is_string() ? value.get<std::string>() : value.dump();
}

Media media_of(const std::string& key, const Json& value) {
  return {.path = text_of(key, value.contains("path") ? value["path"] : value).value_or("")};
}

class JsonParser : public RowParser {
 public:
  // An object, or the problem of what stands in its place.
  using Row = std::expected<Json, std::string>;

  JsonParser(FileInfo file, Columns columns, Arrangement arrangement)
      : file_(std::move(file)), columns_(std::move(columns)), arrangement_(arrangement) {}

  std::optional<Record> read_row(TextStream& text) override {
    const std::optional<Row> row = read_object(text);
    if (!row) return std::nullopt;
    if (!*row) return Record{.problem = row->error()};
    try {
      return record_of(**row);
    } catch (const InputError& problem) {
      return Record{.problem = problem.what()};
    }
  }

  bool is_unfinished() const override { return arrangement_ == Arrangement::Array && !closed_; }

  std::optional<Row> read_object(TextStream& text) {
    const std::optional<Passage> passage =
        arrangement_ == Arrangement::Lines ? read_line(text) : read_value(text);
    if (!passage) return std::nullopt;
    if (!passage->problem.empty()) return Row(std::unexpect, passage->problem);
    try {
      Json value = parse_json(passage->text, "It");
      if (value.is_object()) return Row(std::in_place, std::move(value));
      return Row(std::unexpect, "It is not a JSON object. Write one {...} for each image.");
    } catch (const InputError& problem) {
      return Row(std::unexpect, problem.what());
    }
  }

 private:
  static std::optional<Passage> read_line(TextStream& text) {
    if (text.line() == nullptr) return std::nullopt;
    Passage line = *text.line();
    text.pass_lines(1);
    line.text.erase(line.text.find_last_not_of(" \t,") + 1);
    if (line.text.empty() && line.problem.empty()) return std::nullopt;
    return line;
  }

  std::optional<Passage> read_value(TextStream& text) {
    closed_ = false;
    const Passage gap =
        text.read_until([](std::string_view units) { return units.find_first_not_of(" \t\r\n,[]"); });
    if (gap.is_cut) {
      closed_ = gap.text.contains(']');
      return std::nullopt;
    }
    Passage value = text.read_until(ValueScanner());
    if (value.is_cut && (arrangement_ == Arrangement::Array || text.bytes().is_damaged()))
      return std::nullopt;
    return value;
  }

  Record record_of(const Json& object) {
    if (std::vector<std::string> keys = keys_of(object); keys != keys_) {
      keys_ = std::move(keys);
      chosen_ = find_columns(file_, keys_, columns_);
    }
    Record record{
        .image = chosen_.media([&](int column) { return media_of(keys_[column], object[keys_[column]]); })};
    if (chosen_.mask) record.mask = media_of(keys_[*chosen_.mask], object[keys_[*chosen_.mask]]);
    if (chosen_.caption) {
      const std::string& key = keys_[*chosen_.caption];
      if (object[key].is_object()) not_text(key, object[key]);
      for (const Json& value : object[key])  // text counts as a list of one, and null as an empty one
        if (auto caption = text_of(key, value)) record.captions.push_back(*std::move(caption));
    }
    return checked(std::move(record), chosen_);
  }

  FileInfo file_;
  Columns columns_;
  Arrangement arrangement_;
  bool closed_ = false;
  std::vector<std::string> keys_;  // of the last row, since most have the same
  ChosenColumns chosen_;
};

// Reads until it has seen every column. Gives the first problem if no row is an object.
std::optional<std::string> check_columns(TextStream& text, JsonParser& parser, const FileInfo& file,
                                         const Columns& columns) {
  std::optional<std::string> first_problem;
  std::set<std::string> keys;
  bool has_object = false;
  const bool examines_all = is_metadata_file(file.address);
  for (Index number = 1; (number <= kMostRowsExamined || examines_all) && !text.at_end(); ++number) {
    const auto row = parser.read_object(text);
    if (row && !*row && !first_problem) first_problem = std::format("Row {}: {}", number, row->error());
    if (!row || !*row) continue;
    has_object = true;
    const std::size_t known = keys.size();
    keys.insert_range(keys_of(**row));
    if (keys.size() == known) continue;
    const ChosenColumns found = find_columns(file, std::vector(keys.begin(), keys.end()), columns);
    if (found.has_media() && (found.video || !needs_video(columns)) &&
        (found.caption || !columns.needs_caption) && (found.mask || !needs_mask(columns)))
      return std::nullopt;
    if (keys.size() > kMostKeysListed) break;
  }
  if (!has_object) return first_problem;
  std::ignore = require_columns(file, std::vector(keys.begin(), keys.end()), columns);
  return std::nullopt;
}

}  // namespace
}  // namespace tables

std::unique_ptr<RecordReader> open_json(const Storage& storage, const FilePart& part,
                                        const Columns& columns) {
  using namespace tables;
  auto text = std::make_unique<TextStream>(storage, part.file);
  if (const auto problem = problem_of_start(*text, "a JSON file")) return unreadable(part, *problem);
  const Arrangement arrangement = arrangement_of(text->peek(4096));
  auto parser = std::make_unique<JsonParser>(part.file, columns, arrangement);
  if (const auto problem = check_columns(*text, *parser, part.file, columns))
    return unreadable(part, *problem);
  text->seek(text->start());
  return read_rows(part, {.text = std::move(text),
                          .parser = std::move(parser),
                          .can_enter_midway = arrangement == Arrangement::Lines,
                          .row_word = arrangement == Arrangement::Lines ? "row" : "item"});
}

}  // namespace brume

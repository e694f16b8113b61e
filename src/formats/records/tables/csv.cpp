#include <arrow/csv/parser.h>

#include <algorithm>
#include <ranges>

#include "formats/records/dataset_files.h"
#include "formats/records/tables.h"
#include "formats/records/tables/text_table.h"

namespace brume {
namespace tables {
namespace {

using Cells = std::vector<std::string>;

constexpr Index kMostLinesAboveHeader = 20;
constexpr std::size_t kLongestHeaderLine = 1 << 16;
constexpr Index kMostLinesInRow = 1000;

bool is_blank(std::string_view text) {
  return text.find_first_not_of(" \t\n,;|\"") == std::string_view::npos;
}
bool is_media_name(std::string_view text) { return layout_of_file(text) == Layout::Images; }
bool has_odd_quotes(std::string_view text) { return std::ranges::count(text, '"') % 2 == 1; }

// Nothing if a quote is still open at the end.
std::optional<Cells> split_row(std::string_view row, char separator) {
  arrow::csv::BlockParser parser(
      {.delimiter = separator, .newlines_in_values = true, .ignore_empty_lines = false},
      /*num_cols=*/-1, /*first_row=*/-1, /*max_num_rows=*/1);
  std::uint32_t parsed = 0;
  if (!parser.Parse(std::string(row) + '\n', &parsed).ok() || parser.num_rows() != 1) return std::nullopt;
  Cells cells;
  std::ignore = parser.VisitLastRow([&](const std::uint8_t* bytes, std::uint32_t size, bool quoted) {
    const std::string_view cell(reinterpret_cast<const char*>(bytes), size);
    cells.emplace_back(quoted ? cell : trimmed(cell));
    return arrow::Status::OK();
  });
  return cells;
}

struct Header {
  Index lines = 0;  // up to the first row
  char separator = ',';
  Cells names;
};

// A title may come before it. Where no line names the columns, the first with several serves for the error.
Header find_header(TextStream& text, const FileInfo& file, const Columns& columns) {
  std::string separators = ",;\t|";
  Header best;
  int best_rank = 0;
  for (Index index = 0; index <= kMostLinesAboveHeader && text.line(index) != nullptr; ++index) {
    const std::string_view line = std::string_view(text.line(index)->text).substr(0, kLongestHeaderLine);
    if (is_blank(line)) continue;
    if (const std::size_t at = line.starts_with('"') ? 1 : 0;  // Excel's hint
        line.size() > at + 4 && folded(line.substr(at, 4)) == "sep=") {
      separators.insert(0, 1, line[at + 4]);
      continue;
    }
    for (const char separator : separators) {
      Cells names = split_row(line, separator).value_or(Cells());
      const ChosenColumns found = find_columns(file, names, columns);
      const int rank = (found.has_media() ? 4 : 0) + (names.size() > 1 ? 2 : 1);
      if (rank <= best_rank && !(found.has_media() && found.caption)) continue;
      best = {.lines = index + 1, .separator = separator, .names = std::move(names)};
      best_rank = rank;
      if (found.has_media() && found.caption) return best;
    }
  }
  return best;
}

class CsvParser : public RowParser {
 public:
  CsvParser(Header header, ChosenColumns chosen) : header_(std::move(header)), chosen_(chosen) {}

  std::optional<Record> read_row(TextStream& text) override {
    const Passage* first = text.line();
    if (first == nullptr) return std::nullopt;
    Index lines = 1;
    std::optional<Record> record;
    if (!first->problem.empty()) {
      record = {.problem = first->problem};
    } else if (auto cells = split_row(first->text, header_.separator)) {
      if (!is_blank(first->text)) record = record_of(*cells);
    } else if (const std::optional<LongRow> row = find_long_row(text)) {
      lines = row->lines;
      record = row->problem.empty() ? record_of(row->cells) : Record{.problem = row->problem};
    } else {
      record = {.problem = "It opens a double quote that it does not close."};
    }
    text.pass_lines(lines);
    return record;
  }

  // A line that is a whole row and names an image is never taken for the middle of a caption. This keeps a
  // stray quote from swallowing rows, and lets a reader start anywhere.
  bool starts_row(const Passage& line) const override {
    if (has_odd_quotes(line.text)) return false;
    const std::optional<Cells> cells = split_row(line.text, header_.separator);
    return cells && fits_header(*cells) && is_media_name(media_of(*cells).path);
  }

 private:
  struct LongRow {
    Index lines = 0;
    Cells cells;
    std::string problem;
  };

  // The row whose first line leaves a quote open, if later lines close it as they should.
  std::optional<LongRow> find_long_row(TextStream& text) const {
    std::string joined = text.line()->text;
    for (Index count = 1; count < kMostLinesInRow && std::ssize(joined) < kLongestTextRow; ++count) {
      const Passage* line = text.line(count);
      if (line == nullptr || starts_row(*line)) break;
      if (!line->problem.empty()) return LongRow{.lines = count + 1, .problem = line->problem};
      joined.append("\n").append(line->text);
      if (!has_odd_quotes(line->text)) continue;
      std::optional<Cells> cells = split_row(joined, header_.separator);
      if (!cells) continue;
      if (!fits_header(*cells) ||
          std::ranges::any_of(*cells, [&](auto& cell) { return swallows_rows(cell); }))
        break;
      return LongRow{.lines = count + 1, .cells = *std::move(cells)};
    }
    return std::nullopt;
  }

  // Whether a later line of a cell holds the name of an image, as the next row would.
  bool swallows_rows(std::string_view cell) const {
    for (const auto line : cell | std::views::split('\n') | std::views::drop(1)) {
      for (const auto part : line | std::views::split(header_.separator))
        if (is_media_name(std::string_view(part))) return true;
    }
    return false;
  }

  // Separators at the end of either do not count.
  bool fits_header(const Cells& cells) const {
    const auto& [shorter, longer] =
        std::minmax(cells, header_.names, [](const Cells& a, const Cells& b) { return a.size() < b.size(); });
    return std::ranges::all_of(longer | std::views::drop(shorter.size()), &std::string::empty) &&
           std::ssize(cells) > std::max({chosen_.image, chosen_.caption, chosen_.mask, chosen_.video});
  }

  Media media_of(const Cells& cells) const {
    return chosen_.media([&](int column) { return Media{.path = cells[column]}; });
  }

  std::optional<Record> record_of(const Cells& cells) const {
    if (cells == header_.names) return std::nullopt;  // where two files were joined
    if (!fits_header(cells)) {
      return Record{
          .problem = std::format(
              "It has {} cells and the header has {}. Put double quotes around a caption that holds {:?}.",
              cells.size(), header_.names.size(), header_.separator)};
    }
    Record record{.image = media_of(cells)};
    if (chosen_.mask) record.mask.path = cells[*chosen_.mask];
    if (chosen_.caption) record.captions.push_back(cells[*chosen_.caption]);
    if (record.image.empty() && std::ranges::all_of(record.captions, is_blank)) return std::nullopt;
    return checked(std::move(record), chosen_);
  }

  Header header_;
  ChosenColumns chosen_;
};

}  // namespace
}  // namespace tables

std::unique_ptr<RecordReader> open_csv(const Storage& storage, const FilePart& part, const Columns& columns) {
  using namespace tables;
  auto text = std::make_unique<TextStream>(storage, part.file);
  if (const auto problem = problem_of_start(*text, "a CSV file")) return unreadable(part, *problem);
  Index lines = 0;
  const auto pass_blank_lines = [&] {
    for (const Passage* line = nullptr;
         (line = text->line()) && line->problem.empty() && is_blank(line->text); ++lines)
      text->pass_lines(1);
  };
  pass_blank_lines();
  if (text->line() == nullptr)
    return read_rows(
        part, {.text = std::move(text), .parser = std::make_unique<CsvParser>(Header(), ChosenColumns())});

  const Header header = find_header(*text, part.file, columns);
  if (!find_columns(part.file, header.names, columns).has_media() && !text->line()->problem.empty())
    return unreadable(part, std::format("Row {}: {}", lines + 1, text->line()->problem));
  auto parser = std::make_unique<CsvParser>(header, require_columns(part.file, header.names, columns));
  text->pass_lines(header.lines);
  lines += header.lines;
  pass_blank_lines();
  const bool names_images = text->line() != nullptr && parser->starts_row(*text->line());
  return read_rows(part, {.text = std::move(text),
                          .parser = std::move(parser),
                          .rows_before = lines,
                          .can_enter_midway = names_images});
}

}  // namespace brume

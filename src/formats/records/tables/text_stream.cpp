#include "formats/records/tables/text_stream.h"

#include <algorithm>

namespace brume::tables {
namespace {

std::size_t find_line_end(std::string_view units) {
  const std::size_t feed = units.find('\n');
  return std::min(feed, units.substr(0, feed).find('\r'));
}

}  // namespace

TextStream::TextStream(const Storage& storage, const FileInfo& file)
    : bytes_(storage, file),
      encoding_(encoding_of(bytes_.peek(2))),
      unit_size_(encoding_ == TextEncoding::Utf8 ? 1 : 2) {
  const std::string_view mark = byte_order_mark(encoding_);
  if (bytes_.peek(std::ssize(mark)) == mark) start_ = std::ssize(mark);
  bytes_.seek(start_);
}

Index TextStream::position() const { return lines_.empty() ? bytes_.position() : lines_.front().offset; }

void TextStream::seek(Index position) {
  while (!lines_.empty() && lines_.front().offset != position) lines_.pop_front();
  if (lines_.empty()) bytes_.seek(position);
}

void TextStream::seek_line(Index position) {
  seek((position - 1) / unit_size_ * unit_size_);
  if (line() != nullptr) pass_lines(1);
}

bool TextStream::at_end() { return lines_.empty() && peek(1).empty(); }

const Passage* TextStream::line(Index ahead) {
  while (std::ssize(lines_) <= ahead) {
    if (peek(1).empty()) return nullptr;
    Passage found = read_until(find_line_end);
    if (found.is_cut && bytes_.is_damaged()) return nullptr;
    if (!found.is_cut) pass(peek(2) == "\r\n" ? 2 : 1);
    lines_.push_back(std::move(found));
  }
  return &lines_[ahead];
}

void TextStream::pass_lines(Index count) { lines_.erase(lines_.begin(), lines_.begin() + count); }

std::string_view TextStream::peek(Index units) {
  const std::string_view bytes = bytes_.peek(units * unit_size_);
  if (unit_size_ == 1) return bytes;
  constexpr char kNotAscii = '\x80';
  const std::size_t low = encoding_ == TextEncoding::Utf16Big ? 1 : 0;
  narrowed_.assign((bytes.size() + 1) / 2, kNotAscii);
  for (std::size_t at = 0; at + 1 < bytes.size(); at += 2)
    if (bytes[at + 1 - low] == 0) narrowed_[at / 2] = bytes[at + low];
  return narrowed_;
}

Passage TextStream::read_until(const Scanner& find_end) {
  Passage passage{.offset = bytes_.position()};
  std::string bytes;
  for (Index step = 256;; step = std::min(2 * step, Index{1} << 20)) {
    const std::string_view units = peek(step);
    passage.is_cut = units.empty();
    if (passage.is_cut) break;
    const std::size_t end = find_end(units);
    const std::string_view taken = bytes_.peek(static_cast<Index>(std::min(end, units.size())) * unit_size_);
    if (bytes_.position() - passage.offset + std::ssize(taken) <= kLongestTextRow) bytes += taken;
    bytes_.seek(bytes_.position() + std::ssize(taken));
    if (end != std::string_view::npos) break;
  }
  if (bytes_.position() - passage.offset > kLongestTextRow)
    passage.problem = std::format("It is longer than {} MiB.", kLongestTextRow >> 20);
  else if (auto text = decode_piece(bytes, encoding_))
    passage.text = *std::move(text);
  else
    passage.problem = "It is not UTF-8 text, or holds a zero byte. Save the file as UTF-8.";
  return passage;
}

}  // namespace brume::tables

#include "formats/sentence_pieces.h"

#include <glib.h>
#include <sentencepiece_processor.h>
#include <sentencepiece_trainer.h>
#include <unicode/brkiter.h>
#include <unicode/uchar.h>

#include <array>
#include <bit>
#include <nlohmann/json.hpp>

#include "base/error.h"

namespace brume {
namespace {

// The few fields of SentencePiece's protocol buffer that are written here, by their tags.
constexpr char kPiece = 0x0a;
constexpr char kPieceText = 0x0a;
constexpr char kPieceScore = 0x15;
constexpr std::string_view kIsUnknown = "\x18\x02";
constexpr std::string_view kIsControl = "\x18\x03";
constexpr char kNormalizer = 0x1a;
constexpr char kCharacterMap = 0x12;
constexpr std::string_view kLeaveSpacesAlone{"\x18\0\x20\0\x28\0", 6};

// Messages that are laid end to end merge, and the later fields win.
std::string field(char tag, std::string_view contents) {
  std::string bytes{tag};
  std::size_t length = contents.size();
  for (; length >= 0x80; length >>= 7U) bytes += static_cast<char>(length | 0x80U);
  return (bytes + static_cast<char>(length)).append(contents);
}

std::string character_map(const Json& normalizer) {
  if (normalizer.contains("normalizers")) {
    for (const Json& step : normalizer.at("normalizers"))
      if (std::string map = character_map(step); !map.empty()) return map;
  }
  if (!normalizer.contains("precompiled_charsmap")) return {};
  auto map = normalizer.at("precompiled_charsmap").get<std::string>();
  gsize length = 0;
  if (std::string_view(map.c_str()).size() > 1) g_base64_decode_inplace(map.data(), &length);
  map.resize(length);
  return map;
}

std::string model_from_json(const Json& whole) {
  std::string model;
  const Json& unigram = whole.at("model");
  for (int id = 0; const Json& entry : unigram.at("vocab")) {
    const auto score = entry.at(1).get<float>();
    std::string piece = field(kPieceText, entry.at(0).get<std::string>()) + kPieceScore;
    piece.append_range(std::bit_cast<std::array<char, 4>>(score));
    if (id++ == unigram.at("unk_id")) {
      piece += kIsUnknown;
    } else if (score == 0) {  // no logarithm of a probability: a special token
      piece += kIsControl;
    }
    model += field(kPiece, piece);
  }
  return model + field(kNormalizer, field(kCharacterMap, character_map(whole.value("normalizer", Json()))));
}

std::string utf8(const icu::UnicodeString& text) {
  std::string result;
  return text.toUTF8String(result);
}

}  // namespace

struct SentencePieces::Library {
  sentencepiece::SentencePieceNormalizer normalizer;
  sentencepiece::SentencePieceProcessor encoder;  // changes no character

  // transformers maps a letter with its marks as a whole only if they take under six bytes, and then drops
  // the marks of a letter that the map changes by itself.
  [[nodiscard]] std::string mapped(const icu::UnicodeString& cluster) const {
    const std::string whole = utf8(cluster);
    std::string result;
    for (int at = 0; at < cluster.length(); at = cluster.moveIndex32(at, 1)) {
      const std::string letter = utf8(icu::UnicodeString(cluster.char32At(at)));
      result += normalizer.Normalize(letter);
      if (whole.size() < 6) return result == letter && letter != whole ? normalizer.Normalize(whole) : result;
    }
    return result;
  }
};

SentencePieces::SentencePieces(const ModelFolder& folder, const Json& whole) {
  const bool from_json = !whole.empty() && !folder.contains("spiece.model");
  const std::string model = (from_json ? model_from_json(whole) : folder.read("spiece.model")) +
                            field(kNormalizer, kLeaveSpacesAlone);
  const auto library = std::make_shared<Library>();
  if (!library->normalizer.LoadFromSerializedProto(model).ok() ||
      !library->encoder.LoadFromSerializedProto(model + field(kNormalizer, field(kCharacterMap, ""))).ok()) {
    fail<InputError>("{} does not hold a SentencePiece vocabulary. Copy or download it again.",
                     folder.describe(from_json ? "tokenizer.json" : "spiece.model"));
  }
  library_ = library;
}

std::string SentencePieces::normalized(std::string_view text) const {
  UErrorCode status = U_ZERO_ERROR;
  const std::unique_ptr<icu::BreakIterator> clusters(
      icu::BreakIterator::createCharacterInstance(icu::Locale::getRoot(), status));
  if (status > U_ZERO_ERROR) fail("ICU cannot process a caption: {}.", u_errorName(status));
  const icu::UnicodeString wide = icu::UnicodeString::fromUTF8(text);
  clusters->setText(wide);
  std::string result;
  for (int start = 0, end = clusters->next(); end != icu::BreakIterator::DONE; end = clusters->next())
    result += library_->mapped(wide.tempSubStringBetween(std::exchange(start, end), end));
  return result;
}

void SentencePieces::encode(std::string_view normalized_text, TokenIds& ids) const {
  const icu::UnicodeString wide = icu::UnicodeString::fromUTF8(normalized_text);
  for (int start = 0, end = 0; end <= wide.length(); ++end) {
    if (end < wide.length() && u_isUWhiteSpace(wide[end]) == 0) continue;
    if (end > start)
      ids.append_range(library_->encoder.EncodeAsIds("▁" + utf8(wide.tempSubStringBetween(start, end))));
    start = end + 1;
  }
}

std::optional<std::int32_t> SentencePieces::id_of(std::string_view piece) const {
  const int id = library_->encoder.PieceToId(piece);
  return library_->encoder.IdToPiece(id) == piece ? std::optional(id) : std::nullopt;
}

std::int32_t SentencePieces::size() const { return library_->encoder.GetPieceSize(); }

}  // namespace brume

#include "formats/sentence_pieces.h"

#include <glib.h>
#include <sentencepiece_processor.h>
#include <unicode/brkiter.h>
#include <unicode/uchar.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "formats/records/wire.h"
#include "formats/unicode.h"

namespace brume {
namespace {

using unicode::utf8;

constexpr double kUnknownPenalty = 10;  // below the least likely piece

// The few fields of SentencePiece's protocol buffer that are written here: of the model, of a piece, of the
// trainer and of the normalizer.
constexpr int kPiece = 1;
constexpr int kTrainer = 2;
constexpr int kNormalizer = 3;
constexpr int kPieceText = 1;
constexpr int kPieceScore = 2;
constexpr int kPieceType = 3;
constexpr int kModelType = 3;
constexpr int kCharacterMap = 2;
constexpr int kAddsLeadingSpace = 3;
constexpr int kRemovesExtraSpaces = 4;
constexpr int kEscapesSpaces = 5;

constexpr int kUnknownPiece = 2;
constexpr int kWholeWords = 3;  // a type of model that builds no tree for searching

// To follow a model: messages that are laid end to end merge, and the later fields win.
std::string overriding_settings() {
  std::string leave_spaces_alone;
  for (const int flag : {kAddsLeadingSpace, kRemovesExtraSpaces, kEscapesSpaces})
    leave_spaces_alone += wire::integer_field(flag, 0);
  return wire::bytes_field(kNormalizer, leave_spaces_alone) +
         wire::bytes_field(kTrainer, wire::integer_field(kModelType, kWholeWords));
}

std::string character_map(const Json& normalizer) {
  if (normalizer.contains("normalizers")) {
    for (const Json& step : normalizer.at("normalizers"))
      if (std::string map = character_map(step); !map.empty()) return map;
  }
  if (!normalizer.contains("precompiled_charsmap")) return {};
  auto map = normalizer.at("precompiled_charsmap").get<std::string>();
  gsize length = 0;
  if (std::min(map.find('\0'), map.size()) > 1) g_base64_decode_inplace(map.data(), &length);
  map.resize(length);
  return map;
}

std::string model_from_json(const Json& whole) {
  std::string model;
  const Json& unigram = whole.at("model");
  for (int id = 0; const Json& entry : unigram.at("vocab")) {
    std::string piece = wire::bytes_field(kPieceText, entry.at(0).get<std::string>());
    piece += wire::float_field(kPieceScore, entry.at(1).get<float>());
    if (id++ == unigram.at("unk_id")) piece += wire::integer_field(kPieceType, kUnknownPiece);
    model += wire::bytes_field(kPiece, piece);
  }
  const std::string map = character_map(whole.value("normalizer", Json()));
  return model + wire::bytes_field(kNormalizer, wire::bytes_field(kCharacterMap, map));
}

std::string byte_piece(int byte) { return std::format("<0x{:02X}>", byte); }

}  // namespace

struct SentencePieces::Library {
  sentencepiece::SentencePieceProcessor model;
  std::size_t longest_piece = 4;  // in bytes, and no shorter than a letter
  double unknown_score = 0;
  TokenIds bytes;  // the pieces that spell letters outside the vocabulary, if it has any

  // transformers maps a letter with its marks as a whole only if they take under six bytes, and then drops
  // the marks of a letter that the map changes by itself.
  [[nodiscard]] std::string mapped(const icu::UnicodeString& cluster) const {
    const std::string whole = utf8(cluster);
    std::string result;
    for (int at = 0; at < cluster.length(); at = cluster.moveIndex32(at, 1)) {
      const std::string letter = utf8(icu::UnicodeString(cluster.char32At(at)));
      result += model.Normalize(letter);
      if (whole.size() < 6) return result == letter && letter != whole ? model.Normalize(whole) : result;
    }
    return result;
  }

  // Viterbi's search for the likeliest pieces. SentencePiece's own adds the scores in float32, so that it
  // breaks ties, such as those in a run of one digit, otherwise than transformers does.
  void add_word(std::string_view word, TokenIds& ids) const {
    struct Cut {
      double score = -std::numeric_limits<double>::infinity();
      std::size_t start = 0;
      int id = 0;
    };
    const auto after_letter = [&](std::size_t at) { return at + 1 + U8_COUNT_TRAIL_BYTES_UNSAFE(word[at]); };
    std::vector<Cut> best(word.size() + 1);  // by where the last piece ends
    best.front().score = 0;
    for (std::size_t start = 0; start < word.size(); start = after_letter(start)) {
      for (std::size_t end = start; end < std::min(word.size(), start + longest_piece);) {
        end = after_letter(end);
        const int id = model.PieceToId(word.substr(start, end - start));
        if (model.IsUnknown(id) && end != after_letter(start)) continue;
        const double score = best[start].score + (model.IsUnknown(id) ? unknown_score : model.GetScore(id));
        if (score > best[end].score) best[end] = {score, start, id};
      }
    }
    TokenIds backwards;
    for (std::size_t end = word.size(); end > 0; end = best[end].start) {
      const auto& [score, start, id] = best[end];
      if (model.IsUnknown(id) && !bytes.empty()) {
        for (std::size_t at = end; at-- > start;)
          backwards.push_back(bytes[static_cast<std::uint8_t>(word[at])]);
      } else if (backwards.empty() || id != backwards.back() || !model.IsUnknown(id)) {
        backwards.push_back(id);
      }
    }
    ids.insert(ids.end(), backwards.rbegin(), backwards.rend());
  }
};

SentencePieces::SentencePieces(const ModelFolder& folder, const Json& whole) {
  const bool from_json = !whole.empty() && !folder.contains("spiece.model");
  const std::string model =
      (from_json ? model_from_json(whole) : folder.read("spiece.model")) + overriding_settings();
  const auto library = std::make_shared<Library>();
  if (!library->model.LoadFromSerializedProto(model).ok()) {
    fail<InputError>("{} does not hold a SentencePiece vocabulary. Copy or download it again.",
                     folder.describe(from_json ? "tokenizer.json" : "spiece.model"));
  }
  for (int id = 0; id < library->model.GetPieceSize(); ++id) {
    library->longest_piece = std::max(library->longest_piece, library->model.IdToPiece(id).size());
    library->unknown_score = std::min(library->unknown_score, library->model.GetScore(id) - kUnknownPenalty);
  }
  library_ = library;
  // tokenizer.json has the last word, as it has for the programs that the models were trained with.
  if (whole.contains("model") ? whole.at("model").value("byte_fallback", false)
                              : id_of(byte_piece(0)).has_value())
    for (int byte = 0; byte < 256; ++byte)
      library->bytes.push_back(library->model.PieceToId(byte_piece(byte)));
}

std::string SentencePieces::normalized(std::string_view text) const {
  UErrorCode status = U_ZERO_ERROR;
  const std::unique_ptr<icu::BreakIterator> clusters(
      icu::BreakIterator::createCharacterInstance(icu::Locale::getRoot(), status));
  unicode::check(status);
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
    const bool is_mark = wide[end] == u'▁';  // which starts a word, as a space does
    if (end < wide.length() && !is_mark && u_isUWhiteSpace(wide[end]) == 0) continue;
    if (end > start) {
      const std::string word = utf8(wide.tempSubStringBetween(start, end));
      library_->add_word(word.starts_with("▁") ? word : "▁" + word, ids);
    }
    start = is_mark ? end : end + 1;
  }
}

std::optional<std::int32_t> SentencePieces::id_of(std::string_view piece) const {
  const int id = library_->model.PieceToId(piece);
  return library_->model.IdToPiece(id) == piece ? std::optional(id) : std::nullopt;
}

std::int32_t SentencePieces::size() const { return library_->model.GetPieceSize(); }

}  // namespace brume

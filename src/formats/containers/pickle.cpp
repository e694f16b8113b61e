#include "formats/containers/pickle.h"

#include <cstring>
#include <format>
#include <map>
#include <utility>

#include "formats/containers/file_view.h"

namespace brume {
namespace {

using Kind = Pickle::Kind;
using Value = Pickle::Value;
using Items = std::vector<const Value*>;

// No opcode adds more than a few values or memo entries, so this bounds memory and time. Nothing recurses. A
// checkpoint with its optimiser's state has some 300,000.
constexpr Index kMostOpcodes = 3'000'000;

// Those of the binary protocols, 2 to 5, under their names in Python's pickletools.
enum class Opcode : std::uint8_t {
  Mark = '(',
  EmptyTuple = ')',
  Stop = '.',
  Pop = '0',
  PopMark = '1',
  Dup = '2',
  BinBytes = 'B',
  ShortBinBytes = 'C',
  BinFloat = 'G',
  BinInt = 'J',
  BinInt1 = 'K',
  BinInt2 = 'M',
  None = 'N',
  BinPersId = 'Q',
  Reduce = 'R',
  BinString = 'T',
  ShortBinString = 'U',
  BinUnicode = 'X',
  EmptyList = ']',
  Append = 'a',
  Build = 'b',
  Global = 'c',
  Appends = 'e',
  BinGet = 'h',
  LongBinGet = 'j',
  BinPut = 'q',
  LongBinPut = 'r',
  SetItem = 's',
  Tuple = 't',
  SetItems = 'u',
  EmptyDict = '}',
  Proto = 0x80,
  NewObj = 0x81,
  Tuple1 = 0x85,
  Tuple2 = 0x86,
  Tuple3 = 0x87,
  NewTrue = 0x88,
  NewFalse = 0x89,
  Long1 = 0x8a,
  Long4 = 0x8b,
  ShortBinUnicode = 0x8c,
  BinUnicode8 = 0x8d,
  BinBytes8 = 0x8e,
  EmptySet = 0x8f,
  AddItems = 0x90,
  FrozenSet = 0x91,
  NewObjEx = 0x92,
  StackGlobal = 0x93,
  Memoize = 0x94,
  Frame = 0x95,
  ByteArray8 = 0x96,
};

class Machine {
 public:
  Machine(std::string_view& bytes, const Path& file, std::deque<Value>& values)
      : bytes_(bytes), file_(file), values_(values) {}

  const Value* run() {
    for (Index count = 0; count < kMostOpcodes; ++count) {
      const auto opcode = static_cast<Opcode>(number(1));
      if (opcode == Opcode::Stop) return top();
      if (!read_atom(opcode) && !build(opcode) && !remember(opcode))
        damaged_file(file_, std::format("its pickle has the unknown opcode {}", std::to_underlying(opcode)));
    }
    damaged_file(file_, std::format("its pickle has more than {} parts", kMostOpcodes));
  }

 private:
  std::string_view take(std::uint64_t count) {
    if (count > bytes_.size()) damaged_file(file_, "its pickle ends early");
    return std::exchange(bytes_, bytes_.substr(count)).substr(0, count);
  }

  std::uint64_t number(std::size_t size) {  // little-endian
    std::uint64_t value = 0;
    std::memcpy(&value, take(size).data(), size);
    return value;
  }

  Value* push(Value value) { return stack_.emplace_back(&values_.emplace_back(std::move(value))); }
  void push_integer(Index value) { push({.kind = Kind::Integer, .integer = value}); }
  void push_text(std::uint64_t size) { push({.kind = Kind::Text, .text = take(size)}); }
  void push_holding(Kind kind, Items items) { push({.kind = kind, .items = std::move(items)}); }

  void push_line() {
    push_text(bytes_.find('\n'));
    take(1);
  }

  void push_signed(std::uint64_t size) {
    if (size == 0 || size > sizeof(Index)) {
      take(size);
      push({.kind = size == 0 ? Kind::Integer : Kind::Other});
      return;
    }
    const std::uint64_t sign = std::uint64_t{1} << (8 * size - 1);
    push_integer(static_cast<Index>((number(size) ^ sign) - sign));
  }

  void need(std::size_t count) const {
    if (count > stack_.size() - (marks_.empty() ? 0 : marks_.back()))
      damaged_file(file_, "its pickle uses a value that it has not made");
  }

  Value* top() const {
    need(1);
    return stack_.back();
  }

  Items pop(std::size_t count) {
    need(count);
    Items items(stack_.end() - static_cast<std::ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }

  Items pop_to_mark() {
    if (marks_.empty()) damaged_file(file_, "its pickle ends a list that it has not begun");
    Items items = pop(stack_.size() - marks_.back());
    marks_.pop_back();
    return items;
  }

  // Placeholders take no items.
  void add(Kind kind, const Items& items) {
    if (kind == Kind::Dictionary && items.size() % 2 != 0)
      damaged_file(file_, "its pickle has a key without a value");
    if (top()->kind == kind) top()->items.append_range(items);
  }

  void push_call(Items items) {
    const bool is_dictionary = items.front()->global_name() == "collections.OrderedDict";
    items.resize(is_dictionary ? 0 : 2);
    push_holding(is_dictionary ? Kind::Dictionary : Kind::Call, std::move(items));
  }

  void recall(std::uint64_t key) {
    const auto found = memo_.find(key);
    if (found == memo_.end()) damaged_file(file_, "its pickle recalls a value that it has not stored");
    stack_.push_back(found->second);
  }

  void store(std::uint64_t key) { memo_[key] = top(); }

  // Each of these three says whether the opcode was one of its own.
  bool read_atom(Opcode opcode) {
    using enum Opcode;
    switch (opcode) {
      case Proto:
        take(1);
        break;
      case Frame:
        take(8);
        break;
      case BinFloat:
        take(8);
        [[fallthrough]];
      case None:
        push({});
        break;
      case NewTrue:
      case NewFalse:
        push_integer(opcode == NewTrue ? 1 : 0);
        break;
      case BinInt1:
        push_integer(static_cast<Index>(number(1)));
        break;
      case BinInt2:
        push_integer(static_cast<Index>(number(2)));
        break;
      case BinInt:
        push_signed(4);
        break;
      case Long1:
        push_signed(number(1));
        break;
      case Long4:
        push_signed(number(4));
        break;
      case ShortBinBytes:
      case ShortBinString:
      case ShortBinUnicode:
        push_text(number(1));
        break;
      case BinBytes:
      case BinString:
      case BinUnicode:
        push_text(number(4));
        break;
      case BinBytes8:
      case BinUnicode8:
      case ByteArray8:
        push_text(number(8));
        break;
      default:
        return false;
    }
    return true;
  }

  bool build(Opcode opcode) {
    using enum Opcode;
    switch (opcode) {
      case EmptyTuple:
      case EmptyList:
      case EmptySet:
        push_holding(Kind::List, {});
        break;
      case EmptyDict:
        push_holding(Kind::Dictionary, {});
        break;
      case Tuple1:
      case Tuple2:
      case Tuple3:
        push_holding(Kind::List, pop(1 + std::to_underlying(opcode) - std::to_underlying(Tuple1)));
        break;
      case Tuple:
      case FrozenSet:
        push_holding(Kind::List, pop_to_mark());
        break;
      case Append:
        add(Kind::List, pop(1));
        break;
      case Appends:
      case AddItems:
        add(Kind::List, pop_to_mark());
        break;
      case SetItem:
        add(Kind::Dictionary, pop(2));
        break;
      case SetItems:
        add(Kind::Dictionary, pop_to_mark());
        break;
      case Global:
        push_line();
        push_line();
        [[fallthrough]];
      case StackGlobal:
        push_holding(Kind::Global, pop(2));
        break;
      case Reduce:
      case NewObj:
        push_call(pop(2));
        break;
      case NewObjEx:
        push_call(pop(3));
        break;
      case BinPersId:
        push_holding(Kind::Persistent, pop(1));
        break;
      default:
        return false;
    }
    return true;
  }

  bool remember(Opcode opcode) {
    using enum Opcode;
    switch (opcode) {
      case Mark:
        marks_.push_back(stack_.size());
        break;
      case Build:  // an object's state is not needed
      case Pop:
        pop(1);
        break;
      case PopMark:
        pop_to_mark();
        break;
      case Dup:
        stack_.push_back(top());
        break;
      case BinPut:
        store(number(1));
        break;
      case LongBinPut:
        store(number(4));
        break;
      case Memoize:
        store(memo_.size());
        break;
      case BinGet:
        recall(number(1));
        break;
      case LongBinGet:
        recall(number(4));
        break;
      default:
        return false;
    }
    return true;
  }

  std::string_view& bytes_;
  const Path& file_;
  std::deque<Value>& values_;
  std::vector<Value*> stack_;
  std::vector<std::size_t> marks_;  // heights of the stack
  std::map<std::uint64_t, Value*> memo_;
};

}  // namespace

std::string Value::global_name() const {
  constexpr std::size_t kLongest = 100;
  if (kind != Kind::Global) return {};
  return std::format("{}.{}", items[0]->text.substr(0, kLongest), items[1]->text.substr(0, kLongest));
}

Pickle::Pickle(std::string_view& bytes, const Path& file) : root_(Machine(bytes, file, values_).run()) {}

}  // namespace brume
